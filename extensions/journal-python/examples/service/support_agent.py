"""A support agent that looks orders up, and refunds them once a person has approved.

Its model is scripted, so it needs no key. Put your own model in the place of `ScriptedModel()`.
"""

import json
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any, Self

import httpx
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph


def build_agent(checkpointer: BaseCheckpointSaver[str]) -> CompiledStateGraph[Any, Any, Any, Any]:
    approval = HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve", "reject"]}})
    return create_agent(
        ScriptedModel(), [look_up, refund], middleware=[approval], checkpointer=checkpointer
    )


@tool
async def look_up(order: int) -> str:
    """Tells where an order is."""
    return f"Order {order} was shipped on Monday."


@tool
async def refund(order: int, runtime: ToolRuntime) -> str:
    """Pays the price of an order back."""
    # A worker can die after the money has gone and before the result is stored. This tool then runs
    # again, whatever the checkpointer. The call's id was stored before the approval, so the second
    # request has the same key, and the payment provider pays only once.
    key = f"refund-{order}-{runtime.tool_call_id}"
    if url := os.environ.get("PAYMENTS_URL"):
        async with httpx.AsyncClient() as client:
            reply = await client.post(url, json={"order": order}, headers={"Idempotency-Key": key})
            reply.raise_for_status()
    return f"Order {order} has been refunded."


class ScriptedModel(BaseChatModel):
    """Looks up an order whose number is in the message, and refunds it if the message says so."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> Iterator[ChatGenerationChunk]:
        question = next(it.text for it in reversed(messages) if it.type == "human")
        order, last = re.search(r"\d{1,9}", question), messages[-1]
        if order and last.type == "human":
            yield _call("look_up", int(order[0]))
        elif order and last.name == "look_up" and "refund" in question.lower():
            yield _call("refund", int(order[0]))
        else:
            answer = "Which order is it about?"
            if isinstance(last, ToolMessage):
                answer = last.text if last.status == "success" else "Sorry, I could not do that."
            for word in re.findall(r"\S+\s*", answer):
                yield ChatGenerationChunk(message=AIMessageChunk(content=word))


def _call(name: str, order: int) -> ChatGenerationChunk:
    call = tool_call_chunk(
        name=name, args=json.dumps({"order": order}), id=uuid.uuid4().hex, index=0
    )
    return ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[call]))
