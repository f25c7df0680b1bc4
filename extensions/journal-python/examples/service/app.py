"""A chat service with streaming, an approval before each refund, a sidebar and expiry.

    pip install fastapi uvicorn httpx langchain
    SESSIONS=sessions uvicorn app:app --workers 2
    SESSIONS=postgresql://app@db.internal/shop uvicorn app:app --workers 2

A worker keeps nothing that another needs. So any worker can take any request, and any may be killed.
"""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Query
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from support_agent import build_agent

from agent_journal import JournalError, Store
from agent_journal.langgraph import JournalSaver

SESSIONS = os.environ.get("SESSIONS", "sessions")  # A directory, or the URL of a database.
KEEP_IDLE_CHATS = timedelta(days=30)

saver = JournalSaver(SESSIONS)
agent = build_agent(saver)
log = logging.getLogger("uvicorn.error")


async def expire_every_hour() -> None:
    """Every worker may do this at once. A chat that is written meanwhile stays."""
    while True:
        try:
            expired = await Store(SESSIONS).aexpire(KEEP_IDLE_CHATS, prefix="langgraph-")
            log.info("Expired %d chats", len(expired))
        except JournalError:
            log.exception("Could not expire every idle chat")
        await asyncio.sleep(3600)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    expiry = asyncio.create_task(expire_every_hour())
    yield
    expiry.cancel()


app = FastAPI(lifespan=lifespan)


async def current_user(x_user: Annotated[str, Header()]) -> str:
    """This believes the header `X-User`. Put your own authentication here."""
    return x_user


User = Annotated[str, Depends(current_user)]


async def chat_config(user: User, chat: str) -> RunnableConfig:
    """The thread's id starts with its user's, so nobody can name another user's chat."""
    return {"configurable": {"thread_id": f"{user}/{chat}"}, "metadata": {"user": user}}


Chat = Annotated[RunnableConfig, Depends(chat_config)]


async def describe(config: RunnableConfig) -> dict[str, Any]:
    """A chat is `new`, `ready` for a message, `waiting` for an approval, or `unfinished`.

    An unfinished chat is being answered, or was when its worker died or its client went away.
    """
    state = await agent.aget_state(config)
    waiting = [it for task in state.tasks if task.result is None for it in task.interrupts]
    if state.tasks:
        status = "waiting" if waiting else "unfinished"
    else:
        status = "ready" if state.created_at else "new"
    messages = state.values.get("messages", [])
    return {
        "status": status,
        "messages": [{"role": it.type, "text": it.text} for it in messages if it.text],
        "approvals": {it.id: it.value["action_requests"] for it in waiting},
    }


def run(config: RunnableConfig, input: Any) -> StreamingResponse:
    """Runs the agent. The events are the words of its answer, and then the whole chat."""

    async def events() -> AsyncIterator[str]:
        # With "sync", each step is stored before the next begins. So no money is paid while the
        # stored chat still waits for its approval, which someone could then refuse.
        async for message, _ in agent.astream(
            input, config, stream_mode="messages", durability="sync"
        ):
            if isinstance(message, AIMessageChunk) and message.text:
                yield f"event: text\ndata: {json.dumps(message.text)}\n\n"
        yield f"event: chat\ndata: {json.dumps(await describe(config))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.get("/chats")
async def sidebar(
    user: User,
    before: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}/.+$")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> dict[str, Any]:
    """The user's chats, newest first. For the next page, pass `next` as `before`."""
    last: Any = None
    if before:
        time, _, chat = before.partition("/")
        last = {"last_activity": int(time), "thread_id": f"{user}/{chat}"}
    chats = [
        {
            "chat": thread["thread_id"].removeprefix(f"{user}/"),
            "title": thread["title"],
            "last_activity": thread["last_activity"],
        }
        for thread in await saver.athreads(filter={"user": user}, before=last, limit=limit)
    ]
    next = "{last_activity}/{chat}".format_map(chats[-1]) if len(chats) == limit else None
    return {"chats": chats, "next": next}


@app.get("/chats/{chat}")
async def read_chat(config: Chat) -> dict[str, Any]:
    return await describe(config)


@app.post("/chats/{chat}/messages")
async def send(config: Chat, text: Annotated[str, Body(embed=True)]) -> StreamingResponse:
    status = (await describe(config))["status"]
    if status not in ("new", "ready"):
        raise HTTPException(409, f"The chat is {status}.")
    return run(config, {"messages": [{"role": "user", "content": text}]})


@app.post("/chats/{chat}/approvals/{id}")
async def decide(
    config: Chat, id: str, approve: Annotated[bool, Body(embed=True)]
) -> StreamingResponse:
    """The id keeps a request that is sent twice from approving a later refund."""
    actions = (await describe(config))["approvals"].get(id)
    if actions is None:
        raise HTTPException(409, "The chat is not waiting for that approval.")
    decisions = [{"type": "approve" if approve else "reject"} for _ in actions]
    return run(config, Command(resume={id: {"decisions": decisions}}))


@app.post("/chats/{chat}/resume")
async def resume(config: Chat) -> StreamingResponse:
    """Goes on from the last stored step. A client calls this when its stream has broken off."""
    status = (await describe(config))["status"]
    if status != "unfinished":
        raise HTTPException(409, f"The chat is {status}.")
    return run(config, None)


@app.get("/chats/{chat}/history")
async def read_history(config: Chat) -> list[str | None]:
    """The time of each stored step, newest first."""
    return [state.created_at async for state in agent.aget_state_history(config)]


@app.delete("/chats/{chat}/history", status_code=204)
async def delete_history(config: Chat) -> None:
    """Deletes the earlier steps, and keeps the chat as it is."""
    if (await describe(config))["status"] == "unfinished":
        raise HTTPException(409, "The chat is unfinished.")
    await saver.aprune([config["configurable"]["thread_id"]])


@app.delete("/chats/{chat}", status_code=204)
async def delete_chat(config: Chat) -> None:
    await saver.adelete_thread(config["configurable"]["thread_id"])
