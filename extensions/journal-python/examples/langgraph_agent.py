"""A LangGraph graph whose checkpoints are in a journal. Kill it at any moment, and run it again.

    python langgraph_agent.py BASE

It calls no model, so it needs no key and no network.
"""

import sys

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph

from agent_journal.langgraph import JournalSaver

TURNS = 20


def think(state: MessagesState) -> dict[str, list[AnyMessage]]:
    return {"messages": [AIMessage("Let me work that out.")]}


def answer(state: MessagesState) -> dict[str, list[AnyMessage]]:
    number = int(state["messages"][-2].text.split()[2])
    return {"messages": [AIMessage(f"It is {number**2}.")]}


def main(base: str) -> None:
    builder = StateGraph(MessagesState).add_sequence([think, answer]).add_edge(START, "think")
    saver = JournalSaver(base)  # in the place of SqliteSaver(connection)
    graph = builder.compile(checkpointer=saver)
    config: RunnableConfig = {"configurable": {"thread_id": "user-42"}}

    # A run that was killed goes on from its last finished step.
    if graph.get_state(config).tasks:
        graph.invoke(None, config)
    answered = len(graph.get_state(config).values.get("messages", [])) // 3

    for number in range(answered + 1, TURNS + 1):
        state = graph.invoke({"messages": [HumanMessage(f"What is {number} squared?")]}, config)
        print(f"turn {number}: {state['messages'][-1].text}", flush=True)

    messages = graph.get_state(config).values["messages"]
    print(f"done: {len(messages)} messages in {saver.session_name('user-42')}")


if __name__ == "__main__":
    main(sys.argv[1])
