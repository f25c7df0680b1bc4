import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest

from agent_journal import Store

# Before any framework is imported, and for every process that a test starts.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(
            ("RAXOL_", "JOURNAL_DB", "CLAUDE_", "CODEX_", "PI_CODING_", "AWS_", "OPENAI_API_")
        ):
            monkeypatch.delenv(name)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "base" in metafunc.fixturenames and metafunc.definition.get_closest_marker("anywhere"):
        metafunc.parametrize("base", ["directory", "postgres"], indirect=True)


@pytest.fixture
def database() -> Iterator[str]:
    """The URL of a new schema, on the server of `cargo xtask postgres run`."""
    server = os.environ.get("JOURNAL_TEST_DB") or pytest.skip("there is no database server")
    schema = f"test_{uuid.uuid4().hex}"
    yield f"{server}&schema={schema}"
    with psycopg.connect(server) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@pytest.fixture
def base(request: pytest.FixtureRequest, tmp_path: Path) -> Path | str:
    """A directory. A test that is marked `anywhere` runs once more, with the URL of a database."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("database")
    return tmp_path / "sessions"


@pytest.fixture
def store(base: Path) -> Store:
    return Store(base)
