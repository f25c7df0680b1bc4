"""Backing up a whole store, proving that it is unchanged, and getting a secret out of it."""

import json
from pathlib import Path

import pytest
from support import command, command_json, damage, is_on_disk

from agent_journal import (
    CorruptError,
    InvalidError,
    JournalError,
    LockedError,
    NotFoundError,
    Store,
    events,
    mask_secrets,
)
from agent_journal.results import Finding, Pushed, Redacted, Secret, Transferred

# It is put together here, so that no scanner of source code takes it for a real one.
KEY = "ghp_" + "Zq7Lm2Xc9Vb4Nt6Ry1Wk8Hs3Dj5Fg0PaUe2o"


def say(store: Store, id: str, prompt: str, **meta: object) -> None:
    with store.open(id, meta=meta) as journal:
        journal.append_many([events.turn_started("t", prompt), events.turn_completed("t")])


def text_of(store: Store) -> str:
    return json.dumps([list(store.reader(row["session"])) for row in store.list()])


def verdicts(findings: list[Finding]) -> dict[str, str]:
    return {finding["session"]: finding["verdict"] for finding in findings}


def transcript(path: Path, *prompts: str) -> Path:
    line = {"type": "user", "sessionId": path.stem}
    lines = [line | {"uuid": f"u{n}", "message": {"content": it}} for n, it in enumerate(prompts)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.anywhere
def test_a_whole_store_goes_to_a_folder_and_back(store: Store, tmp_path: Path) -> None:
    remote, other = tmp_path / "remote", Store(tmp_path / "other")
    for id in "abc":
        say(store, id, f"This is {id}")
    pushed = store.push_all(remote)
    assert (pushed.keys(), pushed["changed"]) == (Transferred.__annotations__.keys(), 3)
    assert [row["session"] for row in pushed["sessions"]] == ["a", "b", "c"]
    assert pushed["sessions"][0].keys() == Pushed.__required_keys__
    assert store.push_all(str(remote))["unchanged"] == 3
    assert other.pull_all(remote)["changed"] == 3
    assert other.verify() == store.verify()


def test_a_session_that_fails_stops_no_other_and_is_raised(
    store: Store, base: Path, tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    for id in "abc":
        say(store, id, "Hello")
    for id in "ab":
        damage(base, id, "Hello")
    with pytest.raises(CorruptError) as raised:
        store.push_all(tmp_path / "remote")
    assert (raised.value.result["changed"], raised.value.result["failed"]) == (1, 2)
    assert {str(raised.value)[:3], caplog.messages[-1][:3]} == {"a: ", "b: "}

    with pytest.raises(CorruptError) as raised:
        store.verify()
    assert [row.get("error") for row in raised.value.result] == ["damaged", "damaged", None]


def test_a_session_that_is_removed_from_a_remote_stays_out(store: Store, tmp_path: Path) -> None:
    remote = tmp_path / "remote"
    say(store, "main", "Delegate")
    say(store, "sub", "Work", parents=[{"session_id": "main", "offset": 2, "relation": "spawn"}])
    store.push_all(remote)
    assert store.remove_remote("main", remote, subagents=True) == ["sub", "main"]
    assert store.push_all(remote)["left_out"] == 2
    assert Store(tmp_path / "other").pull_all(remote)["changed"] == 0
    with pytest.raises(NotFoundError):
        store.remove_remote("typo", remote)


@pytest.mark.anywhere
def test_tampering_shows_against_each_kind_of_evidence(
    store: Store, base: Path, tmp_path: Path
) -> None:
    for id in ["grown", "missing", "rewritten", "unchanged"]:
        say(store, id, "The truth")
    kept, file, remote = store.verify(), tmp_path / "heads.txt", tmp_path / "remote"
    assert kept == command_json(base, "verify")
    file.write_text(command(base, "verify"))
    store.push_all(remote)
    assert set(verdicts(store.verify(against=kept)).values()) == {"unchanged"}

    store.remove("missing")
    store.remove("rewritten")
    for id in ["grown", "new", "rewritten"]:
        say(store, id, "Something else")
    for evidence in [kept, file, str(file), remote, remote.as_uri()]:
        with pytest.raises(CorruptError, match="rewritten is rewritten") as raised:
            store.verify(against=evidence)
        found = verdicts(raised.value.result)
        assert len(found) == 5 and all(id == verdict for id, verdict in found.items())
        assert all(row.keys() <= Finding.__annotations__.keys() for row in raised.value.result)
    with pytest.raises(CorruptError, match="nothing can be proved"):
        store.verify(against=[])


@pytest.mark.anywhere
def test_a_secret_is_found_and_taken_out_of_every_copy(
    store: Store, base: Path, tmp_path: Path
) -> None:
    remote, other = tmp_path / "remote", Store(tmp_path / "other")
    say(store, "leaky", f"Use {KEY} and the pin 4711-0815")
    say(store, "clean", "Nothing to see")
    store.push_all(remote)
    other.pull_all(remote)
    [secret] = store.secrets()
    assert (secret.keys(), secret["session"]) == (Secret.__annotations__.keys(), "leaky")
    assert [secret] == command_json(base, "secrets") and KEY not in str(secret)
    assert store.secrets("clean") == []

    expected = [{"session": "leaky", "redacted": 2}]
    assert store.redact(None, secrets=True, patterns=r"4711-\d+", dry_run=True) == expected
    assert store.redact([], secrets=True) == [] and KEY in text_of(store)
    assert store.redact("leaky", secrets=True, patterns=[r"4711-\d+"]) == expected
    assert not is_on_disk(base, KEY) and not is_on_disk(base, "4711-0815")

    with pytest.raises(JournalError) as raised:
        store.push("leaky", remote)
    assert raised.value.code == "session_replaced"
    assert store.push_all(remote, replace=True)["sessions"][0]["replaced"]
    assert other.pull("leaky", remote, replace=True)["replaced"]
    assert other.verify() == store.verify() and KEY not in text_of(other)


def test_a_redaction_says_what_it_could_not_do(store: Store) -> None:
    for id in ["free", "open"]:
        say(store, id, KEY)
    with pytest.raises(InvalidError):
        store.redact(None)
    with pytest.raises(NotFoundError):
        store.redact(["free", "typo"], secrets=True)
    with store.open("open"), pytest.raises(LockedError, match="^open: ") as raised:
        store.redact(None, secrets=True)
    assert [row["session"] for row in raised.value.result] == ["free"]
    assert [secret["session"] for secret in store.secrets()] == ["open"]


def test_a_redacted_transcript_stays_so_as_it_grows(store: Store, tmp_path: Path) -> None:
    file = transcript(tmp_path / "home/.claude/projects/-app/one.jsonl", f"Use {KEY}")
    store.archive()
    [redacted] = store.redact(None, secrets=True)
    assert redacted.keys() <= Redacted.__annotations__.keys()
    assert redacted["sources"] == [str(file)]
    transcript(file, f"Use {KEY}", f"Again: {KEY}")
    assert store.archive()["imported"] == 1
    assert "Again: " in text_of(store) and KEY not in text_of(store)


def test_secrets_can_be_masked_before_they_are_stored(store: Store, tmp_path: Path) -> None:
    file = transcript(tmp_path / "in/one.jsonl", f"Archived {KEY}")
    assert store.archive(file, redact_secrets=True)["imported"] == 1
    store.import_transcript("two", transcript(file, f"Imported {KEY}"), redact_secrets=True)
    event = events.turn_started("t", f'Appended\n"{KEY}"')
    with store.open("three") as journal:
        journal.append(mask_secrets(event))
    stored = text_of(store)
    assert all(word in stored for word in ["Archived", "Imported", "Appended"])
    assert KEY not in stored and KEY in str(event) and KEY not in mask_secrets(KEY)
    assert mask_secrets({"b": [1, 2.5, None], "a": "é"}) == {"b": [1, 2.5, None], "a": "é"}
