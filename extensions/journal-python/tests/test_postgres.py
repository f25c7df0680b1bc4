"""What is particular to a database as the base."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from langgraph_support import answer, ask, messages_of, one_node, put, thread, values_of
from support import ROOT, command, command_json, in_child, is_on_disk, sql

from agent_journal import InvalidError, Store
from agent_journal.claude import JournalSessionStore
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession

SAMPLE = str(ROOT / "journal-cli/samples/session.jsonl")


def test_a_store_works_in_a_fork_and_from_a_pickle_and_shows_no_password(database: str) -> None:
    store, saver = Store(database), JournalSaver(database)
    put(saver, thread(), value=1)
    assert in_child(lambda: put(saver, thread(), value=2)) == 0
    assert values_of(saver) == values_of(pickle.loads(pickle.dumps(saver))) == {"value": 2}
    assert len(pickle.loads(pickle.dumps(store)).list()) == 1

    password = database.partition("@")[0].rpartition(":")[2]
    with pytest.raises(InvalidError) as refusal:
        _ = store.base
    others = [JournalSession("s", database), JournalSessionStore(database), refusal.value]
    assert password not in repr([store, store.reader("s"), saver, *others])
    assert not Path.home().exists()


def test_the_variable_is_the_default_base_unless_both_are_set(
    database: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("JOURNAL_DB", database)
    put(JournalSaver(), thread(), value=1)
    assert values_of(JournalSaver(database)) == {"value": 1}
    assert run_command("ls").stdout.count("langgraph-t") == 1

    monkeypatch.setenv("RAXOL_SESSIONS_DIR", str(tmp_path))
    with pytest.raises(InvalidError, match="not both"):
        Store()
    assert run_command("ls").returncode == 2
    assert len(command_json(database, "ls")) == 1 and command_json(tmp_path / "empty", "ls") == []


@pytest.mark.parametrize("base", ["host=127.0.0.1 password=hunter2", "postgres://:hunter2@/?x=1"])
def test_settings_that_are_no_url_of_ours_are_refused_without_their_password(base: str) -> None:
    with pytest.raises(InvalidError) as refusal:
        Store(base)
    assert "hunter2" not in str(refusal.value)


def run_command(*args: str) -> Any:
    argv = [sys.executable, "-m", "agent_journal", *args]
    return subprocess.run(argv, capture_output=True, text=True, check=False, env=os.environ)


def test_the_command_gives_in_a_database_what_it_gives_in_a_directory(
    database: str, base: Path
) -> None:
    def results(base: Any) -> list[Any]:
        steps = [
            *[("append", "s", SAMPLE), ("checkpoint", "s"), ("blob", "put", "s", SAMPLE)],
            *[("read", "s"), ("tail", "s"), ("verify", "s"), ("restore", "s"), ("resume", "s")],
            *[("fork", "s", "f", "--redact", "test"), ("salvage", "s", "g"), ("search", "test")],
            *[
                ("usage",),
                ("rewind", "f", "--last-turn"),
                ("gc", "s"),
                ("show", "f"),
                ("rm", "f", "g", "--yes"),
            ],
        ]
        return [command(base, "--json", *step).count("\n") for step in steps] + [
            command_json(base, "restore", "s")
        ]

    assert results(database) == results(base)
    for refused in [("pack", "s"), ("unpack", "s"), ("archive",)]:
        done = run_command("--db", database, *refused)
        assert done.returncode == 2 and f"`{refused[0]}` needs" in done.stderr


def test_a_thread_moves_to_a_database_and_back_with_its_head(
    database: str, base: Path, tmp_path: Path
) -> None:
    ask(one_node(answer, JournalSaver(base)), 1)
    name, head = "langgraph-t", Store(base).reader("langgraph-t").verify()
    Store(base).push(name, database)
    assert Store(database).reader(name).verify() == head
    graph = one_node(answer, JournalSaver(database))
    ask(graph, 2)
    command(tmp_path / "back", "pull", name, database, "--head", head)
    assert Store(tmp_path / "back").reader(name).verify() == Store(database).reader(name).verify()
    assert messages_of(one_node(answer, JournalSaver(tmp_path / "back"))) == messages_of(graph)
    assert [it["session"] for it in command_json(base, "ls", database)] == [name]


def test_a_saver_that_loses_a_race_builds_its_write_again(database: str) -> None:
    ours, theirs = JournalSaver(database), JournalSaver(database)
    first = put(ours, thread(), value="first" * 20)
    # Both would give their new value the same number.
    other = put(theirs, first, value=["theirs" * 20])
    own = put(ours, first, value=["ours" * 20])
    for saver in [ours, theirs, JournalSaver(database)]:
        assert values_of(saver, other) == {"value": ["theirs" * 20]}
        assert values_of(saver, own) == {"value": ["ours" * 20]}


def test_a_deletion_takes_every_row_and_the_other_machine_notices(database: str) -> None:
    ours, theirs = JournalSaver(database), JournalSaver(database)
    put(ours, thread(), value="secret" * 400_000)
    assert values_of(theirs)
    ours.delete_thread("t")
    for table in ["sessions", "records", "objects", "parts"]:
        assert sql(database, f"SELECT count(*) FROM {table}") == [(0,)]
    put(theirs, thread(), value="new")
    assert len([*ours.list(thread())]) == 1 and not is_on_disk(database, "secret")
