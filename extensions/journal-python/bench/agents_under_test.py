"""The agents of a typical service, with a model that needs no network."""

import asyncio
import zlib
from typing import Any

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


class Scripted(BaseChatModel):
    """After a prompt that starts with a tool's name it calls that tool, and otherwise it answers."""

    pause: float = 0
    """The seconds that each response takes."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        last = messages[-1]
        name, _space, rest = last.text.partition(" ")
        arguments = {
            "track": {"parcel": rest},
            "task": {"description": f"track {rest}", "subagent_type": "general-purpose"},
        }.get(name)
        calls = [{"name": name, "args": arguments, "id": f"call_{zlib.crc32(last.text.encode())}"}]
        asks = last.type == "human" and arguments is not None
        message = AIMessage(
            "" if asks else f"I have looked into {last.text[:50]!r}, and all is as it should be.",
            tool_calls=calls if asks else [],
            usage_metadata={"input_tokens": 300, "output_tokens": 30, "total_tokens": 330},
            response_metadata={"model_name": "scripted", "finish_reason": "stop"},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if self.pause:
            await asyncio.sleep(self.pause)
        return self._generate(messages)


@tool
async def track(parcel: str) -> str:
    """Says where a parcel is."""
    return f'{{"parcel": "{parcel}", "state": "in transit", "days_left": 2}}'


def build(kind: str, saver: Any, pause: float = 0) -> Any:
    """The `plain` agent, the one that is `summarizing`, or the `deep` one."""
    model = Scripted(pause=pause)
    if kind == "deep":
        return create_deep_agent(model, [track], checkpointer=saver)
    summarizing: Any = SummarizationMiddleware(
        model, trigger=("messages", 12), keep=("messages", 4)
    )
    middleware = [summarizing] if kind == "summarizing" else []
    return create_agent(model, [track], middleware=middleware, checkpointer=saver)


async def take_turn(agent: Any, kind: str, thread: str, turn: int, user: str = "someone") -> None:
    """Every third turn calls a tool, which for the deep agent is a subagent."""
    topic = f"parcel {turn} of {thread}"
    call = "task" if kind == "deep" else "track"
    prompt = f"{call} {topic}" if turn % 3 == 2 else f"Please tell me about {topic}."
    config = {"configurable": {"thread_id": thread}, "metadata": {"user_id": user}}
    await agent.ainvoke({"messages": [("user", prompt)]}, config)
