import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, command, command_json, damage, is_on_disk

from agent_journal import CorruptError, InvalidError, NotFoundError, RefusedError, Store, events
from agent_journal.results import (
    Archived,
    Forked,
    Found,
    Hit,
    Imported,
    Pulled,
    Pushed,
    SessionInfo,
    Usage,
)


def converse(store: Store, id: str, *prompts: str) -> None:
    with store.open(id) as journal:
        for number, prompt in enumerate(prompts):
            turn = f"t{number}"
            journal.append_many([events.turn_started(turn, prompt), events.turn_completed(turn)])


def test_the_base_defaults_to_the_commands(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    assert Store().base == tmp_path / "home/.raxol/sessions"
    assert Store("~/mine").base == tmp_path / "home/mine"
    monkeypatch.setenv("RAXOL_SESSIONS_DIR", str(tmp_path / "chosen"))
    assert Store().base == tmp_path / "chosen"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.anywhere
def test_sessions_are_listed_as_the_command_lists_them(store: Store, base: Path) -> None:
    converse(store, "older", "First")
    converse(store, "newer", "Second")
    listed = store.list()
    assert [(row["session"], row["first_prompt"]) for row in listed] == [
        ("newer", "Second"),
        ("older", "First"),
    ]
    assert listed[0].keys() == SessionInfo.__annotations__.keys()
    assert listed[0].items() <= command_json(base, "ls")[0].items()

    store.remove("newer")
    assert not store.reader("newer").exists()
    with pytest.raises(NotFoundError):
        store.remove("newer")


@pytest.mark.anywhere
def test_a_fork_can_end_early_and_be_redacted(store: Store) -> None:
    converse(store, "s", "My key is sk-123", "Later")
    forked = store.fork("s", "copy", at=2, redact=r"sk-\d+")
    assert forked.keys() == Forked.__annotations__.keys()
    assert forked["redacted"] == 1
    copy = store.reader("copy")
    assert not is_on_disk(copy.path, "sk-123") and not is_on_disk(copy.path, "Later")
    copy.verify()
    with pytest.raises(InvalidError, match="empty text"):
        store.fork("s", "other", redact="x*")


@pytest.mark.anywhere
def test_search_finds_text_and_tells_of_damage(
    store: Store, base: Path, caplog: pytest.LogCaptureFixture
) -> None:
    converse(store, "a", "The Linker failed", "The linker (ld) works")
    converse(store, "b", "No linker here")
    [hit] = store.search("Linker")
    assert hit.keys() == Hit.__annotations__.keys()
    assert hit.items() <= command_json(base, "search", "Linker")[0].items()
    assert len(store.search("linker", ignore_case=True)) == 3
    assert len(store.search("linker", ignore_case=True, limit=2)) == 2
    assert [hit["offset"] for hit in store.search("(ld)", ["a"], literal=True)] == [3]

    damage(base, "b", "No linker")
    assert len(store.search("linker")) == 1
    assert "b was not searched" in caplog.text
    with pytest.raises(CorruptError):
        store.search("linker", "b")


@pytest.mark.anywhere
def test_find_ranks_the_sessions_that_have_all_the_words(store: Store, base: Path) -> None:
    converse(store, "both", "Stripe sends a duplicate", "Fix the webhook")
    converse(store, "one", "Add a webhook")
    [found] = store.find("WEBHOOK stripe")
    assert (found.keys(), found["session"]) == (Found.__annotations__.keys(), "both")
    assert [found] == command_json(base, "find", "WEBHOOK", "stripe")
    assert [len(store.find("webhook", limit=limit)) for limit in (0, 1, 10)] == [0, 1, 2]
    assert store.find("stripe", ["one"]) == []
    with pytest.raises(InvalidError):
        store.find(" ")


@pytest.mark.anywhere
def test_a_transcript_is_imported_once(store: Store) -> None:
    sample = ROOT / "journal-cli/samples/claude.jsonl"
    imported = store.import_transcript("cart", sample)
    assert imported.keys() == Imported.__annotations__.keys()
    assert (imported["format"], imported["turns"], imported["tool_calls"]) == ("claude", 3, 5)
    assert store.import_transcript("cart", sample, format="claude")["appended"] == 0
    with pytest.raises(InvalidError):
        store.import_transcript("other", sample, format="unheard-of")


def test_an_archived_transcript_is_exported_byte_for_byte(store: Store, tmp_path: Path) -> None:
    sample = (ROOT / "journal-cli/samples/claude.jsonl").read_bytes()
    (project := tmp_path / "home/.claude/projects/-srv-shop").mkdir(parents=True)
    (project / "a1.jsonl").write_bytes(sample)
    assert store.archive() == dict.fromkeys(Archived.__annotations__, 0) | {"imported": 1}
    assert store.archive(project, verify=True)["unchanged"] == 1
    [session] = store.list()
    [file] = store.export(session["session"], tmp_path / "out")
    assert (tmp_path / "out" / file).read_bytes() == sample
    [moved] = store.export(session["session"], tmp_path / "out", cwd="/srv/new")
    assert moved.parent == tmp_path / "out/projects/-srv-new"
    assert (session["tool"], session["rewritten"]) == ("claude", False)
    assert [row["key"] for row in store.usage(by="tool")] == ["claude"]

    (project / "a1.jsonl").write_bytes(sample.replace(b"off by a cent", b"off by a mile"))
    assert store.archive()["rewritten"] == 1 and store.list()[0]["rewritten"]
    store.remove(session["session"])
    assert (store.archive()["removed"], store.list()) == (1, [])
    assert store.archive(again=session["session"])["imported"] == 1


@pytest.mark.anywhere
def test_usage_is_what_the_command_counts(store: Store, base: Path) -> None:
    for id in ["a", "ab"]:
        with store.open(id) as journal:
            journal.append(events.usage("t1", "small", {"input_tokens": 7, "output_tokens": 2}))
    [row] = store.usage(by="model")
    assert [row] == command_json(base, "usage", "--by", "model")
    assert (row.keys(), row["key"], row["input_tokens"]) == (
        Usage.__annotations__.keys(),
        "small",
        14,
    )
    assert [row["key"] for row in store.usage(["a"], by="session")] == ["a"]
    assert store.usage([]) == []
    assert store.usage(by="month") == command_json(base, "usage", "--by", "month")


@pytest.mark.anywhere
def test_push_and_pull_carry_a_session_to_another_store(store: Store, tmp_path: Path) -> None:
    url, other = (tmp_path / "remote").as_uri(), Store(tmp_path / "other")
    converse(store, "s", "One")
    pushed = store.push("s", url)
    pulled = other.pull("s", url, head=store.reader("s").verify())
    assert (pushed.keys(), pushed["pushed"]) == (Pushed.__required_keys__, 2)
    assert (pulled.keys(), pulled["pulled"]) == (Pulled.__required_keys__, 2)
    assert list(other.reader("s")) == list(store.reader("s"))

    converse(store, "s", "Here")
    converse(other, "s", "There")
    store.push("s", url)
    with pytest.raises(RefusedError):
        other.push("s", url)


def test_the_command_has_remotes_and_its_exit_codes(
    store: Store, base: Path, tmp_path: Path
) -> None:
    converse(store, "s", "Hello")
    assert "pushed 2 records" in command(base, "push", "s", (tmp_path / "remote").as_uri())
    absent = [sys.executable, "-m", "agent_journal", "--dir", base, "verify", "absent"]
    assert subprocess.run(absent, capture_output=True, check=False).returncode == 5
