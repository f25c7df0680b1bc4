"""Graphs and serializers for the tests of `JournalSaver`."""

import itertools
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import interrupt
from support import sql


class Scrambler:
    """A serializer of a caller's own. It hides all text, and never writes the same bytes twice."""

    def dumps_typed(self, value: Any) -> tuple[str, bytes]:
        return "scrambled", os.urandom(4) + pickle.dumps(value)[::-1]

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return pickle.loads(data[1][4:][::-1])


def encrypting(key: bytes = b"k" * 16) -> EncryptedSerializer:
    return EncryptedSerializer.from_pycryptodome_aes(key=key)


SERDES: dict[str, Callable[[], Any]] = {
    "stock": JsonPlusSerializer,
    "encrypting": encrypting,
    "own": Scrambler,
}


def add_all_messages(messages: Any, writes: Any) -> Any:
    for write in writes:
        messages = add_messages(messages, write)
    return messages


def delta_channel(reducer: Any, snapshot_frequency: int = 100) -> Any:
    """It skips the test on a version of LangGraph that has no such channel."""
    module = pytest.importorskip("langgraph.channels.delta")
    return module.DeltaChannel(reducer, snapshot_frequency=snapshot_frequency)


STATES: dict[str, Any] = {"plain": MessagesState}
"""For each kind of channel that the installed LangGraph has, a state that keeps `messages` in one."""

with suppress(ImportError):
    from langgraph.channels.delta import DeltaChannel

    class DeltaState(TypedDict):
        messages: Annotated[list[Any], DeltaChannel(add_all_messages, snapshot_frequency=7)]

    STATES["delta"] = DeltaState

with suppress(ImportError):
    from langgraph.channels.transcript import TranscriptChannel

    class TranscriptState(TypedDict):
        messages: Annotated[list[Any], TranscriptChannel]

    STATES["transcript"] = TranscriptState


def state_with(kind: str) -> Any:
    return STATES.get(kind) or pytest.skip(f"this LangGraph has no {kind} channel")


def thread(id: object = "t") -> Any:
    return {"configurable": {"thread_id": id, "checkpoint_ns": ""}}


def text(label: object, length: int = 300) -> str:
    return f"<{label}> ".ljust(length, "x")


def one_node(node: Any, saver: Any, state: Any = MessagesState) -> Any:
    builder = StateGraph(state).add_node("node", node, input_schema=state).add_edge(START, "node")
    return builder.compile(checkpointer=saver)


def answer(state: Any) -> Any:
    asked = state["messages"][-1]
    return {"messages": [AIMessage(text(f"answer {asked.id}"), id=f"a{asked.id}")]}


def with_subgraph(saver: Any) -> Any:
    """Its subgraph has two parallel nodes, of which one asks for an approval."""

    def approve(state: Any) -> Any:
        verdict = interrupt({"about": state["messages"][-1].id})
        return {"messages": [AIMessage(verdict, id=f"v{len(state['messages'])}")]}

    inner = StateGraph(MessagesState).add_node(approve).add_node(answer)
    inner.add_edge(START, "approve").add_edge(START, "answer")
    outer = StateGraph(MessagesState).add_node("inner", inner.compile()).add_edge(START, "inner")
    return outer.compile(checkpointer=saver)


def ask(graph: Any, turn: object, config: Any = None, **options: Any) -> Any:
    message = HumanMessage(text(f"question {turn}"), id=str(turn))
    return graph.invoke({"messages": [message]}, config or thread(), **options)


def messages_of(graph: Any, config: Any = None) -> Any:
    return graph.get_state(config or thread()).values.get("messages", [])


_versions = itertools.count(1)


def put(saver: Any, config: Any, **values: Any) -> Any:
    versions = dict.fromkeys(values, next(_versions))
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(config, checkpoint, {}, versions)


def values_of(saver: Any, config: Any = None) -> Any:
    return saver.get_tuple(config or thread()).checkpoint["channel_values"]


def size(base: Path | str) -> int:
    if isinstance(base, str):
        return sum(
            it
            for (it,) in sql(base, "SELECT bytes FROM sessions UNION ALL SELECT bytes FROM objects")
        )
    return sum(
        file.stat().st_size for file in base.rglob("*") if file.is_file() and "tmp" not in file.name
    )
