"""A Claude Agent SDK session that is mirrored to a journal. Kill it at any moment, and run it again.

    python claude_store.py BASE

A real agent needs only `ClaudeAgentOptions(session_store=JournalSessionStore(base))`. This one plays
the SDK's part itself, so it needs no key and no network.
"""

import asyncio
import sys
import uuid
from typing import Any

from claude_agent_sdk import SessionKey, get_session_messages_from_store, project_key_for_directory

from agent_journal.claude import JournalSessionStore

TURNS = 20
PROJECT = "/srv/calculator"
SESSION = "3f2b8c1e-7a44-4c0b-9d55-0e6f1a2b3c4d"


def entry(position: int, role: str, text: str) -> Any:
    """A line of the transcript. Sending it again does no harm, since it has the same `uuid`."""
    return {
        "type": role,
        "uuid": str(uuid.UUID(int=position)),
        "parentUuid": str(uuid.UUID(int=position - 1)) if position > 1 else None,
        "sessionId": SESSION,
        "message": {"role": role, "content": [{"type": "text", "text": text}]},
    }


async def main(base: str) -> None:
    store = JournalSessionStore(base)
    key: SessionKey = {"project_key": project_key_for_directory(PROJECT), "session_id": SESSION}

    answered = len(await get_session_messages_from_store(store, SESSION, PROJECT)) // 2
    for number in range(answered + 1, TURNS + 1):
        await store.append(key, [entry(2 * number - 1, "user", f"What is {number} squared?")])
        await store.append(key, [entry(2 * number, "assistant", f"It is {number**2}.")])
        print(f"turn {number}", flush=True)

    messages = await get_session_messages_from_store(store, SESSION, PROJECT)
    print(f"done: {len(messages)} messages in {store.name(key)}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
