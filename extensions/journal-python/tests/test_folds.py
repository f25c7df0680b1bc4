from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from agent_journal import Fold, InvalidError, Record, RefusedError, Store, check_law, events


class Notes(Fold[dict[str, Any]]):
    """Every `note`, and how many records this object has been given."""

    name = "notes"
    version = 1

    def __init__(self) -> None:
        self.applied = 0

    def init(self) -> dict[str, Any]:
        return {"notes": []}

    def apply(self, state: dict[str, Any], record: Record) -> None:
        self.applied += 1
        if "note" in record:
            state["notes"].append(record["note"])


class Types(Fold[Counter[str]]):
    """A state that is no JSON object, and is made anew for each record."""

    name = "types"
    version = 1

    def init(self) -> Counter[str]:
        return Counter()

    def apply(self, state: Counter[str], record: Record) -> Counter[str]:
        return state + Counter([record.get("type", "none")])

    def save(self, state: Counter[str]) -> dict[str, Any]:
        return {"counts": dict(state)}

    def load(self, snapshot: dict[str, Any]) -> Counter[str]:
        return Counter(snapshot["counts"])


class Oops(Exception):
    pass


def turn(id: str) -> list[dict[str, Any]]:
    return [events.turn_started(id, "Hi"), events.message(id, "Hello"), events.turn_completed(id)]


@pytest.mark.anywhere
def test_a_resume_folds_only_the_records_since_the_savepoint(store: Store) -> None:
    with store.open("s") as journal:
        journal.append_many({"note": n, "padding": "x" * 500} for n in range(2000))
        saved = journal.project(Notes()).savepoint()
        journal.append({"note": "last"})

    fold = Notes()
    resumed = store.reader("s").resume(fold)
    assert resumed["state"] == {"notes": [*range(2000), "last"]}
    assert (resumed["checkpoint"], resumed["last_offset"], fold.applied) == (saved, 2002, 1)

    fold.version, fold.applied = 2, 0
    assert store.reader("s").resume(fold)["state"] == resumed["state"]
    assert fold.applied == 2001


def test_a_checkpoint_goes_between_turns_and_through_save_and_load(store: Store) -> None:
    with store.open("s") as journal:
        view = journal.project(Types())
        journal.append(events.turn_started("t1", "Hi"))
        with pytest.raises(RefusedError) as refusal:
            view.checkpoint()
        assert (refusal.value.code, refusal.value.offset) == ("mid_turn", 1)
        journal.append(events.turn_completed("t1"))
        assert view.save_if_due() is None
        assert view.checkpoint() == 3
        resumed = journal.resume(Types())
    assert resumed["checkpoint"] == 3
    assert resumed["state"] == Counter(turn_started=1, turn_completed=1)
    assert isinstance(resumed["state"], Counter)


def test_a_bad_snapshot_is_passed_over_and_logged(
    store: Store, caplog: pytest.LogCaptureFixture
) -> None:
    with store.open("s") as journal:
        journal.append({"note": "kept"})
        journal.project(Notes()).savepoint()
        [snapshot] = (journal.path / "snapshots").iterdir()
        snapshot.write_text('{"notes":["forged"]}')
        assert journal.project(Notes()).state() == {"notes": ["kept"]}
    assert "does not match its hash" in caplog.text


def test_changing_the_state_that_was_handed_out_changes_nothing(store: Store) -> None:
    with store.open("s") as journal:
        journal.append({"note": {"deep": [1]}})
        view = journal.project(Notes())
        view.state()["notes"][0]["deep"].append(2)
        view.savepoint()
        assert view.state() == journal.resume(Notes())["state"] == {"notes": [{"deep": [1]}]}


@pytest.mark.anywhere
def test_undo_and_redo_cost_a_fold_no_code(store: Store) -> None:
    class Spent(Notes):
        name = "spent"
        sees_undone = True

    with store.open("s") as journal:
        view = journal.project(Notes())
        journal.append_many([{"note": 1}, {"note": 2}, {"note": "aside", "branch_id": "side"}])
        view.savepoint()
        rewound = view.rewind(1)
        assert view.state() == {"notes": [1]}
        assert journal.resume(Spent())["state"] == {"notes": [1, 2]}
        assert journal.resume(Notes(), branch="side")["state"] == {"notes": ["aside"]}
        journal.rewind(rewound["redo"])
        assert view.state() == {"notes": [1, 2]}

        journal.append_many(turn("t1") + turn("t2") + turn("t3"))
        journal.undo_turn()
        view.undo_turn()
        assert [each["turn_id"] for each in journal.project("transcript").state()["turns"]] == [
            "t1"
        ]


@pytest.mark.anywhere
def test_recovery_ends_what_a_crash_left_open_and_can_keep_an_approval(store: Store) -> None:
    with store.open("s") as journal:
        journal.append_many(
            [
                events.turn_started("t1", "Deploy"),
                events.tool_use("t1", "c1", "deploy", {"to": "prod"}),
                events.approval_requested("t1", "c1", "deploy"),
                events.turn_started("t2", "Build"),
                events.tool_use("t2", "c2", "build", {}),
            ]
        )
    assert len(store.reader("s").resume("summary")["interrupted"]["calls"]) == 2
    with store.open("s") as journal:
        view = journal.project("context")
        closed = view.close_interrupted("waiting")
        assert [call["call_id"] for call in closed["calls"]] == ["c2"]
        [request] = view.interrupted()["approvals"]
        view.decide(request["offset"], "allow")
        with pytest.raises(RefusedError) as refusal:
            view.decide(request["offset"], "deny")
        assert refusal.value.code == "already_decided"
        view.close_interrupted()
        assert view.interrupted() == {"turns": [], "calls": [], "approvals": [], "reserves": []}


def test_the_built_in_folds_read_every_event_that_the_package_builds(store: Store) -> None:
    with store.open("s") as journal:
        journal.append_many(
            [
                events.state("model", "small"),
                events.turn_started("t1", "Hi"),
                events.reasoning("t1", "Hmm"),
                events.tool_use("t1", "c1", "ls", {"path": "."}),
                events.tool_result("t1", "c1", "ls", "a.rs", is_error=True),
                events.message("t1", "Done"),
                events.turn_completed("t1", {"output_tokens": 3}),
                events.turn_started("t2", "Again"),
                events.turn_canceled("t2", "bored"),
                events.turn_started("t3", "Once more"),
                events.retry("t3", "rate limit"),
                events.error("t3", "overloaded"),
                events.compaction("They talked", keep_from=10),
            ]
        )
        turns = journal.resume("transcript")["state"]["turns"]
        context = journal.resume("context")["state"]
    assert [each["status"] for each in turns[:3]] == ["completed", "canceled", "error"]
    assert turns[2]["items"][0]["type"] == "retry"
    thought, call, message = turns[0]["items"]
    assert (thought["content"], message["content"]) == ("Hmm", "Done")
    assert (call["arguments"], call["result"], call["is_error"]) == ({"path": "."}, "a.rs", True)
    assert (context["summary"], context["state"]) == ("They talked", {"model": "small"})
    assert [item["offset"] for item in context["items"]] == [10]


@pytest.mark.parametrize("method", ["init", "apply", "save", "load"])
def test_an_exception_in_a_fold_reaches_the_caller_and_nothing_is_saved(
    store: Store, method: str
) -> None:
    def fail(*_: object) -> None:
        raise Oops(method)

    fold = Notes()
    setattr(fold, method, fail)
    with store.open("s") as journal:
        journal.append({"note": 1})
        with pytest.raises(Oops, match=method):
            journal.project(fold).savepoint()
        assert journal.last_offset() == 1


@pytest.mark.parametrize("records_after", [0, 2000])
def test_a_state_that_an_exception_left_half_changed_is_thrown_away(
    store: Store, records_after: int
) -> None:
    class Strict(Notes):
        def apply(self, state: dict[str, Any], record: Record) -> None:
            super().apply(state, record)
            if record.get("note") == "bad":
                raise Oops

    with store.open("s") as journal:
        journal.append({"note": "good"})
        view = journal.project(Strict())
        journal.append_many([{"note": "bad"}, *[{"padding": "x" * 500}] * records_after])
        for call in [view.state, view.savepoint, lambda: journal.resume(Strict())]:
            with pytest.raises(Oops) as raised:
                call()
            assert raised.value.__notes__ == ["while folding the record at offset 2"]
        journal.rewind(1)
        assert view.state() == {"notes": ["good"]}


def test_a_snapshot_that_json_cannot_hold_is_refused_with_its_path(store: Store) -> None:
    class Sets(Notes):
        def init(self) -> dict[str, Any]:
            return {"notes": [], "seen": {"ids": {1}}}

    with store.open("s") as journal:
        journal.append({"note": 1})
        with pytest.raises(InvalidError, match=r'snapshot\["seen"\]\["ids"\].*set'):
            journal.project(Sets()).savepoint()


def test_a_fold_needs_a_name_of_its_own(store: Store) -> None:
    fold = Notes()
    fold.name = "context"
    with store.open("s") as journal:
        for wrong, code in [(fold, "invalid_option"), ("unheard-of", "unknown_fold")]:
            with pytest.raises(InvalidError) as refusal:
                journal.project(wrong)
            assert refusal.value.code == code


def test_the_laws_check_finds_a_fold_that_saves_too_little() -> None:
    class Forgetful(Types):
        def save(self, state: Counter[str]) -> dict[str, Any]:
            return {"counts": dict(state.most_common(1))}

    class Failing(Types):
        def apply(self, state: Counter[str], record: Record) -> Counter[str]:
            raise Oops

    history = [{"type": name} for name in "aabbb"]
    check_law(Types(), history)
    with pytest.raises(InvalidError) as violation:
        check_law(Forgetful(), history)
    assert violation.value.code == "law_violated"
    with pytest.raises(Oops):
        check_law(Failing(), history)


def test_threads_share_a_projection(store: Store) -> None:
    def step(number: int) -> None:
        journal.append({"note": number, "padding": "x" * 2000})
        assert number in view.state()["notes"]
        view.save_if_due()

    with store.open("s") as journal, ThreadPoolExecutor(6) as pool:
        view = journal.project(Notes())
        list(pool.map(step, range(120)))
        resumed = journal.resume(Notes())
        assert resumed["checkpoint"] is not None
        assert resumed["state"] == view.state()
        assert sorted(resumed["state"]["notes"]) == list(range(120))


def test_an_undo_that_is_stored_succeeds_though_the_fold_then_raises(
    store: Store, caplog: pytest.LogCaptureFixture
) -> None:
    def fail(*_: object) -> None:
        raise Oops("no more")

    fold = Types()
    with store.open("s") as journal:
        for turn in ("t1", "t2"):
            journal.append_many([events.turn_started(turn, "Hi"), events.turn_completed(turn)])
        view = journal.project(fold)
        fold.apply = fail
        view.undo_turn()
        assert "no more" in caplog.text
        with pytest.raises(Oops):
            view.state()
        del fold.apply
        assert view.state() == Counter(turn_started=1, turn_completed=1)
