"""What `show`, `usage` and `search` say of threads that real graphs have stored."""

import asyncio
import operator
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph_support import one_node, thread
from support import command, command_json

from agent_journal import Store
from agent_journal.langgraph import JournalSaver

USAGE: Any = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}


class Obedient(BaseChatModel):
    """Takes a prompt such as `pay 5, pay 6` for the calls to make, and then says `Done.`."""

    @property
    def _llm_type(self) -> str:
        return "obedient"

    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self

    def _generate(self, messages: Any, *_: Any, **__: Any) -> ChatResult:
        orders = messages[-1].text.split(", ") if messages[-1].type == "human" else []
        calls = []
        for name, _, rest in (order.partition(" ") for order in orders):
            args = {"pay": {"amount": rest}, "task": {"description": rest, "subagent_type": "aide"}}
            if name in args:
                calls.append({"name": name, "args": args[name], "id": f"{name} {rest}"})
        reply = AIMessage("" if calls else "Done.", tool_calls=calls, usage_metadata=USAGE)
        reply.response_metadata["model_name"] = "obedient-1"
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def pay(amount: str) -> str:
    """Pays an amount."""
    if amount == "all":
        raise ValueError("too much")
    return f"paid {amount}"


def cashier(base: Path, *middleware: Any) -> Any:
    approval = HumanInTheLoopMiddleware({"pay": True})
    saver = JournalSaver(base)
    return create_agent(Obedient(), [pay], middleware=[approval, *middleware], checkpointer=saver)


def manager(base: Path, **aide: Any) -> Any:
    spec: Any = {"name": "aide", "description": "Pays", "system_prompt": "Pay", "tools": [pay]}
    return create_deep_agent(Obedient(), subagents=[spec | aide], checkpointer=JournalSaver(base))


def said(prompt: str) -> Any:
    return {"messages": [{"role": "user", "content": prompt}]}


def decided(kind: str, **fields: Any) -> Any:
    return Command(resume={"decisions": [{"type": kind, **fields}]})


def outline(run: Any) -> list[Any]:
    """A turn or a subgraph as its prompt, a short form of each item, and its status."""

    def short(item: Any) -> Any:
        if item["type"] == "tool_call":
            return [item["call_id"], *map(outline, item.get("subgraphs", [])), item["outcome"]]
        return outline(item) if item["type"] == "subgraph" else item["type"]

    return [run["prompt"], *map(short, run["items"]), run["status"]]


def shown(base: Path, id: str = "t") -> list[Any]:
    return [outline(turn) for turn in command_json(base, "show", id)]


def responses(base: Path, by: Any = "session") -> dict[Any, int]:
    return {row["key"]: row["output_tokens"] for row in Store(base).usage(by=by)}


@pytest.mark.anywhere
def test_approvals_decisions_and_errors_are_told_apart(base: Path) -> None:
    edit = decided("edit", edited_action={"name": "pay", "args": {"amount": "1"}})
    config = thread("user:42/a")
    for given in said("pay 5"), edit, said("pay 6"), decided("reject", message="No"), said("pay 7"):
        asyncio.run(cashier(base).ainvoke(given, config))
    asked = ["approval_requested"]
    settled = [*asked, "approval_decided", "message", "completed"]
    assert shown(base, "user:42/a") == [
        ["pay 5", ["pay 5", "answered"], *settled],
        ["pay 6", ["pay 6", "answered"], *settled],
        ["pay 7", ["pay 7", "waiting"], *asked, "waiting"],
    ]

    cashier(base).invoke(said("pay all"), config)
    with pytest.raises(ValueError, match="too much"):
        cashier(base).invoke(decided("approve"), config)
    assert shown(base, "user:42/a")[2:] == [
        ["pay 7", ["pay 7", "not_run"], *asked, "canceled"],
        ["pay all", ["pay all", "raised"], *asked, "approval_decided", "error", "error"],
    ]
    page = command(base, "show", "user:42/a")
    for line in 'decided: edit: pay {"amount":"1"}', "decided: reject: No", "✗ pay raised":
        assert page.count(line) == 1
    assert responses(base, "model") == {"obedient-1": 6}
    assert [hit["type"] for hit in Store(base).search("^pay 5$")] == [
        "prompt",
        "tool_use",
        "tool_result",
    ]


@pytest.mark.anywhere
def test_parallel_subagents_are_shown_under_their_calls(base: Path) -> None:
    manager(base).invoke(said("task pay 1, task pay 2"), thread())
    aides = [
        [f"task {it}", [it, [it, "answered"], "message", "completed"], "answered"]
        for it in ("pay 1", "pay 2")
    ]
    expected = [["task pay 1, task pay 2", *aides, "message", "completed"]]
    saver = JournalSaver(base)
    saver.copy_thread("t", "copy")
    command(base, "fork", "t", "any-name")
    command(base, "fork", "t", "redacted", "--redact", "Done|lc_run")
    assert shown(base) == shown(base, "copy") == shown(base, "any-name") == expected
    assert responses(base) == {"langgraph-t": 6}

    command(base, "rm", "any-name", "redacted", "--yes")

    # Pruning takes the subagents' runs, so only the copy still has their responses.
    saver.prune(["t"])
    assert sum(responses(base).values()) == 6
    saver.delete_thread("copy")
    assert responses(base) == {"langgraph-t": 2}


def test_a_subagents_interrupt_and_error_are_shown_once(base: Path) -> None:
    graph = manager(base, interrupt_on={"pay": True})
    graph.invoke(said("task pay all"), thread())
    aide = ["pay all", ["pay all", "waiting"], "approval_requested", "waiting"]
    assert shown(base) == [["task pay all", ["task pay all", aide, "waiting"], "waiting"]]

    with pytest.raises(ValueError, match="too much"):
        graph.invoke(decided("approve"), thread())
    aide = ["pay all", ["pay all", "raised"], "approval_requested", "approval_decided", "error"]
    assert shown(base) == [["task pay all", ["task pay all", [*aide, "error"], "raised"], "error"]]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_summary_is_no_prompt(base: Path, durability: str) -> None:
    summaries = SummarizationMiddleware(Obedient(), trigger=("messages", 5), keep=("messages", 2))
    for _ in range(3):
        cashier(base, summaries).invoke(said("Hello"), thread(), durability=durability)
    plain = ["Hello", "message", "completed"]
    assert shown(base) == [plain, plain, ["Hello", "compaction", "message", "completed"]]
    assert responses(base) == {"langgraph-t": 3}
    assert [hit["type"] for hit in command_json(base, "search", "Here is a summary")] == ["message"]

    saver = JournalSaver(base)
    saver.prune(["t"])
    assert [listed["title"] for listed in saver.threads()] == ["Hello"]


def test_an_abandoned_branch_is_undone_and_still_counts(base: Path) -> None:
    graph = cashier(base)
    graph.invoke(said("One"), thread())
    after_one = graph.get_state(thread()).config
    graph.invoke(said("Two"), thread())
    graph.invoke(said("Three"), after_one)
    before_reply = next(it for it in graph.get_state_history(thread()) if it.next == ("model",))
    graph.invoke(None, before_reply.config)
    graph.update_state(thread(), {"messages": [AIMessage("A note")]})

    turns = command_json(base, "show", "t")
    assert [(outline(turn)[:-1], turn.get("undone", False)) for turn in turns] == [
        (["One", "message"], False),
        (["Two", "message"], True),
        (["Three", "message", "injected"], False),
        ([None, "message"], True),
    ]
    assert responses(base) == {"langgraph-t": 4}


class Log(TypedDict):
    messages: Annotated[list[Any], operator.add]


@pytest.mark.parametrize("state", [Log, MessagesState])
def test_equal_messages_with_no_id_are_each_shown_and_counted(base: Path, state: Any) -> None:
    builder = StateGraph(state).add_edge(START, "reply")
    builder.add_node("reply", lambda _: {"messages": [AIMessage("Yes", usage_metadata=USAGE)]})
    for _ in range(3):
        given = {"messages": [("system", "Agree"), ("user", "Well?")]}
        builder.compile(checkpointer=JournalSaver(base)).invoke(given, thread())
    assert shown(base) == [["Well?", "injected", "message", "completed"]] * 3
    assert responses(base) == {"langgraph-t": 3}


@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_subgraph_that_shares_the_messages_has_only_its_own(
    base: Path, checkpointer: Any
) -> None:
    def ask_twice(_: Any) -> Any:
        return {"messages": [AIMessage(interrupt("Who?") + interrupt("Why?"))]}

    inner = StateGraph(MessagesState).add_node(ask_twice).add_edge(START, "ask_twice")
    builder = StateGraph(MessagesState).add_node("inner", inner.compile(checkpointer=checkpointer))
    builder.add_node("critic", lambda _: {"messages": [HumanMessage("Try harder")]})
    builder.add_edge(START, "inner").add_edge("inner", "critic")
    graph = builder.compile(checkpointer=JournalSaver(base))
    for given in (
        said("A"),
        Command(resume="I"),
        Command(resume="So"),
        said("B"),
        Command(resume="U"),
    ):
        graph.invoke(given, thread())
    exchange = [None, "interrupt", "resume", "interrupt"]
    assert shown(base) == [
        ["A", [*exchange, "resume", "message", "completed"], "injected", "completed"],
        ["B", [*exchange, "waiting"], "waiting"],
    ]


def test_a_graph_with_no_messages_shows_its_input_and_what_is_next(base: Path) -> None:
    builder = StateGraph(dict).add_node("ship", lambda state: state).add_edge(START, "ship")
    graph = builder.compile(checkpointer=JournalSaver(base), interrupt_before=["ship"])
    graph.invoke({"order": 7}, thread())
    [turn] = command_json(base, "show", "t")
    assert (outline(turn), turn["reason"]) == ([{"order": 7}, "open"], "next is ship")


def test_a_copy_keeps_the_day_of_each_response(base: Path) -> None:
    saver, checkpoint = JournalSaver(base), empty_checkpoint()
    checkpoint["ts"] = "2024-05-06T12:00:00+00:00"
    checkpoint["channel_values"] = {"messages": [AIMessage("Yes", id="1", usage_metadata=USAGE)]}
    saver.put(thread(), checkpoint, {}, {})
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    [day] = responses(base, "day")
    assert day in ("2024-05-06", "2024-05-07")


def test_what_is_no_part_of_the_conversation_is_counted_and_found(base: Path) -> None:
    def node(_: Any) -> Any:
        inner = AIMessage("Inner", id="inner", usage_metadata=USAGE)
        notes = [f"{start} {'the same words ' * 9}sk-1" for start in ("One", "Two")]
        return {"messages": [ToolMessage("sk-1", tool_call_id="c", artifact=[inner, *notes])]}

    one_node(node, JournalSaver(base)).invoke(said("Go"), thread())
    assert responses(base) == {"langgraph-t": 1}
    assert len(Store(base).search("sk-1")) == 3
