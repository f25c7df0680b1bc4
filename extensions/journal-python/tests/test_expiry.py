"""`Store.expire`, and what `Store.list` tells a service."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest
from langgraph_support import answer, ask, messages_of, one_node, put, thread
from support import ODD_IDS, ROOT, command, command_json, is_on_disk

from agent_journal import Store
from agent_journal.claude import JournalSessionStore
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession

pytestmark = pytest.mark.anywhere

MONTH, NO_TIME = timedelta(days=30), timedelta(0)
MAIN: Any = {"project_key": "shop", "session_id": "S 1"}
SUBAGENT: Any = MAIN | {"subpath": "subagents/agent-a"}
OLD_ENTRY: Any = {"type": "user", "timestamp": "2020-01-01T00:00:00Z", "message": {"content": "Hi"}}


def names(store: Store) -> list[str]:
    return sorted(row["session"] for row in store.list())


async def test_idle_sessions_go_after_a_dry_run_that_names_them(store: Store, base: Path) -> None:
    for name, days in [("a-old", 31), ("a-recent", 29), ("b-old", 31)]:
        with store.open(name) as journal:
            journal.append({"ts": time.time() - days * 86_400, "text": f"<{name}>"})
    assert store.expire(MONTH, dry_run=True) == ["a-old", "b-old"]
    assert store.expire(timedelta.max) == []
    assert await store.aexpire(MONTH, prefix="a-") == ["a-old"]
    assert not is_on_disk(base, "<a-old>")
    with store.open("b-old"):
        assert store.expire(MONTH) == []
    assert command_json(base, "rm", "--idle", "30d", "--yes") == [{"removed": "b-old"}]
    assert names(store) == ["a-recent"]

    with pytest.raises(ValueError, match="negative"):
        store.expire(-MONTH)
    with pytest.raises(TypeError, match="timedelta"):
        store.expire(30)


def test_an_expired_thread_starts_anew_for_a_saver_that_had_it(store: Store, base: Path) -> None:
    graph = one_node(answer, JournalSaver(base))
    ask(graph, 1)
    assert store.expire(MONTH) == []
    assert store.expire(NO_TIME) == ["langgraph-t"]
    assert messages_of(graph) == []
    assert [message.id for message in ask(graph, 2)["messages"]] == ["2", "a2"]


async def test_a_claude_session_counts_by_its_last_write_and_is_no_archived_transcript(
    store: Store, base: Path
) -> None:
    claude = JournalSessionStore(base)
    for key in MAIN, SUBAGENT:
        await claude.append(key, [OLD_ENTRY])
    store.import_transcript("imported", ROOT / "journal-cli/samples/claude.jsonl")
    assert store.expire(MONTH) == []
    assert store.expire(NO_TIME) == [claude.name(MAIN), claude.name(SUBAGENT)]
    assert await claude.list_sessions("shop") == []
    assert store.expire(timedelta(hours=1), prefix="imp") == ["imported"]


async def test_a_listing_has_a_limit_and_each_frameworks_own_id(store: Store, base: Path) -> None:
    saver, claude = JournalSaver(base), JournalSessionStore(base)
    for id in ["plain", *ODD_IDS]:
        put(saver, thread(id))
    for key in MAIN, SUBAGENT:
        await claude.append(key, [OLD_ENTRY])
    for fork in "langgraph-copy", saver.session_name("Not shown"), "other":
        store.fork("langgraph-plain", fork)
    chat = JournalSession("user:42/a", base)
    await chat.add_items([{"role": "user", "content": "Hello"}])

    listed = store.list()
    assert {row["session"]: (row["framework"], row["framework_id"]) for row in listed} == {
        **{saver.session_name(id): ("langgraph", id) for id in ["plain", "copy", *ODD_IDS]},
        **{claude.name(key): ("claude", key) for key in (MAIN, SUBAGENT)},
        chat.name: ("openai", "user:42/a"),
        saver.session_name("Not shown"): (None, None),
        "other": (None, None),
    }
    printed = {row["session"]: row["framework_id"] for row in command_json(base, "ls")}
    assert printed == {row["session"]: row["framework_id"] for row in listed}
    assert "user:42/a" in command(base, "ls", "-n", "1")
    for limit in 0, 1, 5, 1000:
        first = await store.alist(limit)
        assert [row["session"] for row in first] == [row["session"] for row in listed[:limit]]
    with pytest.raises(ValueError, match="limit"):
        store.list(-1)
