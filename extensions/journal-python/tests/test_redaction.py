"""A redacted copy of an adapter's session has no secret, and goes on as its original does."""

import hashlib
import json
import operator
import random
import re
import sqlite3
import uuid
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from agents import Agent, Runner
from agents.extensions.memory import EncryptedSession
from agents.testing import ScriptedModel, assistant_message
from claude_agent_sdk import get_session_messages_from_store, project_key_for_directory
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from langgraph_support import STATES, encrypting, messages_of, one_node, thread
from support import command_json, is_on_disk

from agent_journal import Store
from agent_journal.claude import JournalSessionStore
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession

SECRET = "sk-live-ABCDEFGHIJKLMNOPQRSTUVWX"
PATTERNS = [r"[A-Za-z0-9_-]{32,}", r"[A-Za-z0-9_-]{24,}", r"[\w:+/-]{16,}"]
# A name in the graph's code that all of those match.
ASK = "AskForTheReceiptOfThePaymentMiddleware"


class Aliases:
    """Checks that a copy differs from its original only by one alias for each word."""

    def __init__(self) -> None:
        self.of: dict[str, str] = {}

    def check(self, original: Any, copy: Any) -> None:
        assert type(original) is type(copy), (original, copy)
        if isinstance(original, dict):
            self.check([*original.items()], [*copy.items()])
        elif isinstance(original, list | tuple):
            for pair in zip(original, copy, strict=True):
                self.check(*pair)
        elif isinstance(original, str | uuid.UUID):
            original, copy = str(original), str(copy)
            assert SECRET not in copy
            if " " not in original:
                assert self.of.setdefault(original, copy) == copy
                assert [*self.of.values()].count(copy) == 1, self.of
        else:
            assert original == copy


def token(rng: random.Random, prefix: str = "") -> str:
    return prefix + rng.randbytes(rng.choice([12, 16, 24])).hex()


def shop(saver: Any, state: Any, ran: list[str]) -> Any:
    """Each turn pays in a subgraph, which then waits at an interrupt."""

    def pay(state: Any) -> Any:
        ran.append("pay")
        number = len(state["messages"])
        call = {"name": "pay", "args": {"key": SECRET}, "id": f"call_{number:030}"}
        reply = AIMessage("", tool_calls=[call], id=str(uuid.UUID(int=number)))
        return {"messages": [reply, ToolMessage("ok", tool_call_id=call["id"], id=f"r{number}")]}

    def ask(state: Any) -> Any:
        ran.append("ask")
        return {"messages": [AIMessage(interrupt("Receipt?"), id=f"a{len(state['messages'])}")]}

    inner = StateGraph(MessagesState).add_node("pay", pay).add_node(ASK, ask)
    return one_node(inner.add_edge(START, "pay").add_edge("pay", ASK).compile(), saver, state)


def outline(messages: Any) -> Any:
    links = "id", "tool_calls", "tool_call_id"
    return [[it.type, *(getattr(it, key, None) for key in links)] for it in messages]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("seed", range(3))
def test_a_redacted_thread_goes_on_as_its_original_does(
    store: Store, base: Path, pattern: str, state: str, seed: int
) -> None:
    rng, ran = random.Random(seed), []
    graph = shop(JournalSaver(base), STATES[state], ran)
    for _ in range(rng.randrange(3)):
        graph.invoke({"messages": [HumanMessage(f"Use {SECRET}", id=token(rng))]}, thread())
        graph.invoke(Command(resume="Yes."), thread())
    graph.invoke({"messages": [HumanMessage(f"Again, {SECRET}", id=token(rng))]}, thread())
    if seed == 1:
        graph.checkpointer.prune(["t"])
    forked = store.fork("langgraph-t", "langgraph-clean", redact=pattern)
    assert ASK in forked["names_kept"] and not is_on_disk(base / "langgraph-clean", SECRET)

    def go_on(config: Any) -> Any:
        ran.clear()
        [waiting] = graph.get_state(config).interrupts
        graph.invoke(Command(resume={waiting.id: "No."}), config)
        resumed = messages_of(graph, config)
        if state != "transcript":
            graph.update_state(config, {"messages": [RemoveMessage(resumed[0].id)]})
        steps = [it.next for it in graph.get_state_history(config)]
        return [waiting.id, [*ran], outline(resumed), outline(messages_of(graph, config)), steps]

    original, copy = go_on(thread()), go_on(thread("clean"))
    assert copy[:2] == [original[0], ["ask"]]
    Aliases().check(original, copy)


class Orders(TypedDict):
    orders: list[uuid.UUID]
    by_token: dict[str, str]
    shipped: Annotated[list[uuid.UUID], operator.add]


def test_pending_sends_and_the_ids_in_a_state_outlive_a_redaction(store: Store, base: Path) -> None:
    builder = StateGraph(Orders).add_node(ASK, lambda order: {"shipped": [order]})
    builder.add_conditional_edges(START, lambda state: [Send(ASK, it) for it in state["orders"]])
    graph = builder.compile(checkpointer=JournalSaver(base), interrupt_before=[ASK])
    rng = random.Random(1)
    tokens = [token(rng, "customer_") for _ in range(3)]
    by_token = dict(zip(tokens, tokens[1:] + tokens[:1], strict=True))
    graph.invoke({"orders": [uuid.uuid4() for _ in range(3)], "by_token": by_token}, thread())
    store.fork("langgraph-t", "langgraph-clean", redact=PATTERNS[0])

    original, copy = graph.invoke(None, thread()), graph.invoke(None, thread("clean"))
    assert copy["shipped"] == copy["orders"] and not {*copy["orders"]} & {*original["orders"]}
    Aliases().check(original, copy)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_threads_that_are_encrypted_or_came_from_sqlite_go_on(
    store: Store, base: Path, tmp_path: Path, pattern: str
) -> None:
    def graph(saver: Any) -> Any:
        return one_node(lambda _: {"messages": [AIMessage("Hello")]}, saver)

    with sqlite3.connect(tmp_path / "db", check_same_thread=False) as database:
        graph(SqliteSaver(database)).invoke({"messages": [SECRET]}, thread("moved"))
    JournalSaver(base).import_sqlite(tmp_path / "db")
    graph(JournalSaver(base, serde=encrypting())).invoke({"messages": ["Hi"]}, thread("sealed"))
    for id, serde in ("moved", None), ("sealed", encrypting()):
        store.fork(f"langgraph-{id}", f"langgraph-{id}2", redact=pattern)
        state = graph(JournalSaver(base, serde=serde)).invoke(
            {"messages": ["More"]}, thread(id + "2")
        )
        assert [it.type for it in state["messages"]] == ["human", "ai"] * 2


def test_a_long_string_with_a_nul_is_searched_and_redacted(store: Store, base: Path) -> None:
    text = f"\0 {SECRET} ".ljust(1 << 20, ".")
    graph = one_node(lambda _: None, JournalSaver(base))
    graph.invoke({"messages": [HumanMessage(text)]}, thread())
    assert [hit["type"] for hit in command_json(base, "search", SECRET)] == ["blob"]
    store.fork("langgraph-t", "langgraph-clean", redact=SECRET)
    assert not is_on_disk(base / "langgraph-clean", SECRET)
    assert messages_of(graph, thread("clean"))[0].text == text.replace(SECRET, "[REDACTED]")


@pytest.mark.parametrize("before", ["", "x " * 95])
async def test_an_id_that_matches_is_left_in_no_name_title_or_hash(
    store: Store, base: Path, before: str
) -> None:
    who = before + "alice.smith@example.com"
    saver, session, claude = (
        JournalSaver(base),
        JournalSession(who, base),
        JournalSessionStore(base),
    )
    one_node(lambda _: None, saver).invoke({"messages": ["Hello"]}, thread(who))
    await session.add_items([{"role": "user", "content": "Hello"}])
    key: Any = {"project_key": "app", "session_id": who}
    await claude.append(key, [{"type": "user", "message": {"role": "user", "content": "Hello"}}])
    digest = hashlib.sha256(json.dumps(who).encode()).hexdigest()[:16]

    for number, name in enumerate([saver.session_name(who), session.name, claude.name(key)]):
        # Each of these notes the name of its source.
        store.fork(name, f"other{number}", redact="Hello")
        for source in name, f"other{number}":
            store.fork(source, "clean", redact=r"[\w.]+@[\w.]+")
            for piece in "alice", digest, name[-32:]:
                assert not is_on_disk(base / "clean", piece), (source, piece)
            store.remove("clean")


def openai_items(rng: random.Random) -> list[Any]:
    items: list[Any] = []
    for turn in range(rng.randrange(2, 6)):
        call = token(rng, "call_")
        sealed = "gAAAAA" + rng.randbytes(100).hex()
        text = {"type": "output_text", "text": f"Answer {turn}.", "annotations": []}
        items += [
            {"role": "user", "content": f"Question {turn}, with {SECRET}"},
            {
                "type": "reasoning",
                "id": token(rng, "rs_"),
                "summary": [],
                "encrypted_content": sealed,
            },
            {
                "type": "function_call",
                "id": token(rng, "fc_"),
                "call_id": call,
                "name": "look_up_the_orders_of_this_customer",
                "arguments": json.dumps({"customer": token(rng)}),
            },
            {"type": "function_call_output", "call_id": call, "output": "Two orders."},
            {"type": "message", "role": "assistant", "id": token(rng, "msg_"), "content": [text]},
        ]
    return items


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("seed", range(3))
async def test_the_model_is_sent_the_same_items_from_a_redacted_session(
    store: Store, base: Path, pattern: str, seed: int
) -> None:
    async def sent_from(id: str) -> Any:
        model = ScriptedModel([[assistant_message("Done.")]])
        await Runner.run(Agent(name="Shop", model=model), "More?", session=JournalSession(id, base))
        return model.calls[0].input

    items = openai_items(random.Random(seed))
    await JournalSession("s", base).add_items(items)
    store.fork("openai-s", "openai-clean", redact=pattern)
    original, copy = await sent_from("s"), await sent_from("clean")
    assert len(copy) == len(items) + 1
    Aliases().check(original, copy)
    for before, after in zip(original, copy, strict=True):
        for key in "type", "encrypted_content":
            assert before.get(key) == after.get(key)
        for key in {"id", "call_id", "name"} & before.keys():
            assert re.fullmatch(r"[\w-]+", after[key])
            assert key == "name" or after[key].split("_")[0] == before[key].split("_")[0]


async def test_an_encrypted_openai_session_still_decrypts(store: Store, base: Path) -> None:
    items = openai_items(random.Random(0))
    await EncryptedSession("s", JournalSession("s", base), "key").add_items(items)
    store.fork("openai-s", "openai-clean", redact=PATTERNS[1])
    assert await EncryptedSession("s", JournalSession("clean", base), "key").get_items() == items


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_the_claude_sdk_reads_the_same_conversation(
    store: Store, base: Path, pattern: str
) -> None:
    claude, project = JournalSessionStore(base), project_key_for_directory("/srv")
    ids = [str(uuid.uuid4()) for _ in range(8)]
    # The fourth line starts a branch, which leaves out the third.
    parents = [None, ids[0], ids[1], ids[1], ids[3], ids[4]]
    entries: Any = [
        {"type": "user", "uuid": id, "parentUuid": parent, "message": {"content": f"{n} {SECRET}"}}
        for n, (id, parent) in enumerate(zip(ids, parents, strict=False))
    ]
    keys: Any = [{"project_key": project, "session_id": id} for id in ids[-2:]]
    await claude.append(keys[0], entries)
    store.fork(claude.name(keys[0]), claude.name(keys[1]), redact=pattern)
    messages = await get_session_messages_from_store(claude, ids[-1], "/srv")
    assert [it.message["content"] for it in messages] == [
        f"{n} [REDACTED]" for n in (0, 1, 3, 4, 5)
    ]
