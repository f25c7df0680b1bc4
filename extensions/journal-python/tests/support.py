"""What several test files need."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

ROOT = Path(__file__).parents[3]

# No test waits for a time. This only ends one that would hang.
DEADLINE = 120

ODD_IDS = [
    *["user:42/é", "user:42/e\u0301", "user_42__", "Chat", "chat", "CHAT", "", ".", "..", "a.b"],
    *["../outside", "/etc/passwd", "a/b", "a\\b", "a\0b", "a\nb", " ", "-rf", "a--b", "💬"],
    *["\ud800", "\udc00", "\ufffd", "x" * 5000, "x" * 5000 + "y"],
]


def command(base: Path, *args: str) -> str:
    """The output of the `journal` command that the package carries. It must succeed."""
    flag = "--db" if isinstance(base, str) else "--dir"
    argv = [sys.executable, "-m", "agent_journal", flag, str(base), *args]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=DEADLINE, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command_json(base: Path, *args: str) -> list[Any]:
    return [json.loads(line) for line in command(base, "--json", *args).splitlines()]


def start_python(code: str, *args: object) -> subprocess.Popen[str]:
    argv = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def run_python(code: str, *args: object) -> str:
    """The output of a program, which must succeed and print no warning."""
    process = start_python(code, *args)
    out, errors = process.communicate(timeout=DEADLINE)
    assert (process.returncode, errors) == (0, ""), (process.returncode, errors)
    return out


def sql(database: str, statement: str, *params: object) -> list[Any]:
    """The rows of a statement on the tables at a URL, behind the store's back."""
    server, _, schema = database.rpartition("&schema=")
    with psycopg.connect(server, options=f"-c search_path={schema}") as connection:
        cursor = connection.execute(statement, params or None)
        return cursor.fetchall() if cursor.description else []


def is_on_disk(base: Path | str, text: str) -> bool:
    if isinstance(base, str):
        rows = sql(
            base,
            """SELECT convert_to(concat(line), 'UTF8') FROM records 
            UNION ALL SELECT string_agg(content, '' ORDER BY part) FROM parts GROUP BY upload
            UNION ALL SELECT convert_to(concat(name, draft_of, meta, summary), 'UTF8') FROM sessions""",
        )
        return any(text.encode() in content for (content,) in rows)
    return any(text.encode() in file.read_bytes() for file in base.rglob("*") if file.is_file())


def damage(base: Path | str, session: str, text: str) -> None:
    """Changes one letter of `text` where the session has stored it."""
    if isinstance(base, str):
        change = """UPDATE records SET line = overlay(line PLACING '#' FROM strpos(line, %s))
            WHERE (session, id) = (SELECT session, min(records.id) FROM records JOIN sessions ON session = sessions.id
                WHERE name = %s AND strpos(line, %s) > 0 GROUP BY session) RETURNING id"""
        assert sql(base, change, text, session, text)
        return
    [segment] = (base / session / "journal").iterdir()
    stored = segment.read_bytes()
    assert text.encode() in stored
    segment.write_bytes(stored.replace(text.encode(), b"#" + text.encode()[1:], 1))


def open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def assert_same(left: Any, right: Any) -> None:
    """Stricter than `==`: it tells the order of keys, `1` from `1.0`, and finds NaN equal to itself."""
    assert ascii(left) == ascii(right)


def random_json(rng: random.Random, depth: int = 0) -> Any:
    """A value that Python's `json` gives back as it was, with all that is hard to store."""
    texts = [
        "",
        "plain",
        "é💬",
        'q"\\\n\t\0\x1b',
        "half \ud83d",
        "\udc00",
        "$json",
        "blobs/" + "0" * 64,
    ]
    keys = ["id", "hash", "$blob", "$json", "$float", "$dict", "z", "a", "", "\ud800", "payload"]
    numbers = [0, -1, 2**63, -(10**30), 1.0, -0.0, 0.1, 1e22, 5e-324, float("nan"), float("-inf")]
    match rng.randrange(5 if depth < 3 else 3):
        case 0:
            return rng.choice(texts)
        case 1:
            return rng.choice(numbers)
        case 2:
            return rng.choice([None, True, False, rng.random()])
        case 3:
            return [random_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    return {key: random_json(rng, depth + 1) for key in rng.sample(keys, rng.randrange(4))}


def in_child(work: Callable[[], object]) -> int:
    """Runs `work` in a forked process. Returns its exit code, or minus the signal that killed it."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(DEADLINE)
    assert child.exitcode is not None
    return child.exitcode
