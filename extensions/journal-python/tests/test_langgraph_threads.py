"""Listing a store's threads, for a sidebar."""

import random
import uuid
from pathlib import Path
from typing import Any

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph_support import SERDES, answer, ask, encrypting, one_node, put, thread
from support import damage, is_on_disk

from agent_journal import Store
from agent_journal.langgraph import JournalSaver

pytestmark = pytest.mark.anywhere


def ids(threads: Any) -> list[str]:
    return [it["thread_id"] for it in threads]


async def test_a_thread_is_listed_with_its_title_date_and_newest_metadata(base: Path) -> None:
    saver = JournalSaver(base)
    graph = one_node(answer, saver)
    for turn, id in enumerate(["user:1/a", "b", "user:1/a"]):
        ask(graph, turn, {**thread(id), "metadata": {"user": "1", "turn": turn}})
    for lister in [saver, JournalSaver(base)]:
        first, second = await lister.athreads(filter={"user": "1"})
        assert ids([first, second]) == ["user:1/a", "b"]
        assert first["metadata"] == saver.get_tuple(thread("user:1/a")).metadata
        assert first["title"].startswith("<question 0>") and len(first["title"]) == 200
        assert first["last_activity"] == Store(base).list()[0]["last_activity"]
        assert lister.threads(filter={"turn": 0}) == []
        saver.close()


@pytest.mark.parametrize("serde", SERDES)
def test_any_filter_and_page_gives_what_the_checkpoints_say(base: Path, serde: str) -> None:
    rng, order = random.Random(1), []
    savers = [JournalSaver(base, serde=SERDES[serde]()) for _ in range(2)]
    values = ["a", 'q"%_\\é', 42, 42.0, 420, True, 1, None, {"user": "a"}, uuid.UUID(int=1)]
    for _ in range(150):
        saver, id, action = rng.choice(savers), f"t{rng.randrange(12)}", rng.randrange(12)
        if action < 6:
            metadata = {"user": rng.choice(values), "step": rng.randrange(2)}
            config = saver.put(thread(id), empty_checkpoint(), metadata, {})
            saver.put_writes(config, [("channel", 1)], "task")
            order = [id, *(it for it in order if it != id)]
        elif action == 6:
            saver.delete_thread(id)
            order = [it for it in order if it != id]
        elif action == 7:
            saver.prune([id])
        elif action == 8:
            saver.close()
        else:
            filter = rng.choice([{}, {"step": 1}, *({"user": it} for it in values)])
            newest = {id: saver.get_tuple(thread(id)).metadata for id in order}
            expected = [id for id in order if all(newest[id][k] == v for k, v in filter.items())]
            found, limit = [], rng.randrange(1, 4)
            while page := saver.threads(filter=filter, before=(found or [None])[-1], limit=limit):
                assert len(page) == min(limit, len(expected) - len(found))
                found += page
            assert [(it["thread_id"], it["metadata"]) for it in found] == [
                (id, newest[id]) for id in expected
            ]


def test_a_damaged_thread_fails_no_listing(base: Path, caplog: pytest.LogCaptureFixture) -> None:
    saver = JournalSaver(base)
    for id in "abc":
        put(saver, thread(id), value=f"precious {id}")
    saver.close()
    Store(base).fork("langgraph-a", "langgraph-copy")
    for name in ["langgraph-a", "langgraph-copy"]:
        damage(base, name, "precious")
    # The copy has no summary, so it has to be read.
    assert ids(JournalSaver(base).threads()) == ["c", "b", "a"]
    assert "langgraph-copy" in caplog.text


def test_a_summary_shows_nothing_that_is_encrypted_or_deleted(base: Path) -> None:
    hidden, plain = JournalSaver(base, serde=encrypting()), JournalSaver(base)
    ask(one_node(answer, hidden), 1, {**thread(), "metadata": {"user": "secret user"}})
    hidden.close()
    [listed] = hidden.threads(filter={"user": "secret user"})
    assert listed["title"] is None
    assert not is_on_disk(base, "secret user") and not is_on_disk(base, "<question")

    ask(one_node(answer, plain), 1, {**thread("plain"), "metadata": {"user": "secret user"}})
    plain.delete_thread("plain")
    plain.close()
    assert not is_on_disk(base, "secret user") and not is_on_disk(base, "<question")
