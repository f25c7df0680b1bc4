"""An adapter that is in use goes on after its session has been redacted in place."""

import uuid
from pathlib import Path
from typing import Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph_support import STATES, encrypting, messages_of, one_node, thread
from support import is_on_disk

from agent_journal import RefusedError, Store
from agent_journal.claude import JournalSessionStore
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession

SECRET = "pin-47110815"


def reply(_: Any) -> Any:
    return {"messages": [AIMessage("Done", id=str(uuid.uuid4()))]}


@pytest.mark.anywhere
@pytest.mark.parametrize("state", STATES)
def test_a_saver_goes_on_and_brings_nothing_back(store: Store, base: Path, state: str) -> None:
    graph = one_node(reply, JournalSaver(base), STATES[state])
    graph.invoke({"messages": [HumanMessage(f"Use {SECRET}", id="first")]}, thread())
    [redacted] = store.redact(None, patterns=[SECRET])
    assert redacted["session"] == "langgraph-t"

    graph.invoke({"messages": [HumanMessage("More", id="second")]}, thread())
    texts = [message.content for message in messages_of(graph, thread())]
    assert texts == ["Use [REDACTED]", "Done", "More", "Done"]
    assert not is_on_disk(base, SECRET)
    assert len(store.verify()) == 1


def test_an_encrypted_thread_is_named(store: Store, base: Path) -> None:
    graph = one_node(reply, JournalSaver(base, serde=encrypting()))
    graph.invoke({"messages": [SECRET]}, thread())
    with pytest.raises(RefusedError, match="langgraph-t") as raised:
        store.redact(None, patterns=[SECRET])
    assert raised.value.code == "encrypted" and raised.value.result[0]["encrypted"]
    assert messages_of(graph, thread())[0].content == SECRET


@pytest.mark.anywhere
async def test_an_openai_session_goes_on(store: Store, base: Path) -> None:
    session = JournalSession("s", base)
    await session.add_items([{"role": "user", "content": f"Use {SECRET}"}])
    store.redact("openai-s", patterns=[SECRET])
    await session.add_items([{"role": "user", "content": "More"}])
    assert [item["content"] for item in await session.get_items()] == ["Use [REDACTED]", "More"]
    assert not is_on_disk(base, SECRET)


@pytest.mark.anywhere
async def test_a_claude_session_goes_on(store: Store, base: Path) -> None:
    def entry(text: str) -> Any:
        return {"type": "user", "uuid": str(uuid.uuid4()), "message": {"content": text}}

    claude = JournalSessionStore(base)
    key: Any = {"project_key": "-srv", "session_id": str(uuid.uuid4())}
    await claude.append(key, [entry(f"Use {SECRET}")])
    await claude.list_session_summaries("-srv")
    store.redact(claude.name(key), patterns=[SECRET])
    assert not is_on_disk(base, SECRET)
    await claude.append(key, [entry("More")])
    texts = [entry["message"]["content"] for entry in await claude.load(key)]
    assert texts == ["Use [REDACTED]", "More"]
    assert SECRET not in str(await claude.list_session_summaries("-srv"))
    assert not is_on_disk(base, SECRET)
