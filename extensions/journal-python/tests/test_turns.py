"""The steps of a turn, as a server takes them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from agent_journal import (
    Decision,
    Fold,
    InvalidError,
    Record,
    RefusedError,
    Store,
    check_law,
    events,
)

WAITING = [
    events.turn_started("t1", "Tidy up"),
    events.tool_use("t1", "c1", "rm", {}, deferred=True),
    events.approval_requested("t1", "c1", "rm"),
]


def refusal(call: Any, *args: Any, **options: Any) -> RefusedError:
    with pytest.raises(RefusedError) as raised:
        call(*args, **options)
    return raised.value


@pytest.mark.anywhere
def test_a_call_starts_once_and_only_after_an_allow(store: Store) -> None:
    with store.open("s") as journal:
        journal.append_many(WAITING)
        assert refusal(journal.start, 2).code == "not_allowed"
        with pytest.raises(InvalidError):
            journal.decide(3, "deny: too risky")
        decided = journal.decide(3, Decision.ALLOW, "It can be built again.")
        assert next(journal.records(decided))["payload"]["reason"] == "It can be built again."
        assert refusal(journal.decide, 3, "deny").decision == Decision.ALLOW
        with ThreadPoolExecutor(8) as pool:
            starts = [pool.submit(journal.start, 2) for _ in range(8)]
        assert [start.result() for start in starts if not start.exception()] == [5]

    with store.open("s") as journal:
        with pytest.raises(InvalidError):
            journal.close_interrupted("waiting", repeat=[2])
        assert journal.close_interrupted("turns", repeat=[2])["calls"] == []
        assert journal.start(2) == 7


@pytest.mark.anywhere
def test_recovery_spares_a_turn_that_another_open_has_taken_up(store: Store) -> None:
    with store.open("s") as journal:
        turn = journal.append(WAITING[0])
    with store.open("s") as request:
        with store.open("s") as worker:
            worker.take_up(turn)
            assert request.close_interrupted()["turns"] == []
        assert len(request.close_interrupted()["turns"]) == 1


@pytest.mark.anywhere
def test_a_steer_a_cancel_and_a_retried_edit_from_async_code(store: Store) -> None:
    async def serve() -> None:
        async with await store.aopen("s") as journal:
            seen = await journal.aappend(WAITING[0])
            await journal.aappend(events.injected("t1", "Keep the logs"), while_open="t1")
            reply = [events.tool_use("t1", "c1", "rm", {}, deferred=True, seen_through=seen)]
            await journal.aappend_many(reply, while_open="t1")
            assert (await journal.acancel("t1"))["calls"][0]["not_run"]
            assert refusal(journal.append_many, reply, while_open="t1").code == "turn_closed"
            view = await journal.aproject("context")
            types = [item["type"] for item in view.state()["items"]]
            assert types == ["prompt", "tool_use", "tool_result", "injected"]

            edit = [events.turn_started("t2", "Edited")]
            assert not (await journal.aundo_turn(key="k", events=edit))["repeated"]
            assert view.undo_turn(key="k", events=edit)["repeated"]
            journal.append_many(reply)
            assert [item["turn_id"] for item in view.state()["items"]] == ["t2"]

    asyncio.run(serve())


class Forgetful(Fold[dict[str, Any]]):
    name, version = "forgetful", 1

    def init(self) -> dict[str, Any]:
        return {"last": None}

    def apply(self, state: dict[str, Any], record: Record) -> None:
        state["last"] = record["id"]

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        return self.init()


def test_the_strict_law_catches_a_save_that_leaves_something_out() -> None:
    check_law(Forgetful(), WAITING)
    with pytest.raises(InvalidError, match="leaves something out"):
        check_law(Forgetful(), WAITING, strict=True)
