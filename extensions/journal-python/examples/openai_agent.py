"""An OpenAI Agents SDK agent whose memory is a journal. Kill it at any moment, and run it again.

    python openai_agent.py BASE

Its model is scripted, so it needs no key and no network.
"""

import asyncio
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from agent_journal.openai import JournalSession

TURNS = 20


@function_tool
def square(number: int) -> int:
    """Squares a number."""
    return number**2


async def main(base: str) -> None:
    set_tracing_disabled(True)
    session = JournalSession("user:42", base)  # in the place of SQLiteSession("user:42", path)

    # A run that was killed has left its prompt, and perhaps a call. Take those back.
    while (newest := await session.get_items(limit=1)) and newest[0].get("role") != "assistant":
        await session.pop_item()
    answered = sum(item.get("role") == "assistant" for item in await session.get_items())

    for number in range(answered + 1, TURNS + 1):
        call = function_call("square", {"number": number}, call_id=f"call-{number}")
        reply = assistant_message(f"It is {number**2}.", item_id=f"reply-{number}")
        agent = Agent(name="Calculator", model=ScriptedModel([[call], [reply]]), tools=[square])
        await Runner.run(agent, f"What is {number} squared?", session=session)
        print(f"turn {number}", flush=True)

    print(f"done: {len(await session.get_items())} items in {session.name}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
