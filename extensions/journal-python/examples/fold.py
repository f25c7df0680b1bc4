"""A harness with a fold of its own. Kill it at any moment, and run it again.

python fold.py BASE
"""

import sys
from typing import Any

from agent_journal import Fold, Record, Store, events

TURNS = 20


class Ledger(Fold[dict[str, Any]]):
    """Which prompts have been answered, and what that has cost."""

    name = "ledger"
    version = 1

    def init(self) -> dict[str, Any]:
        return {"answered": [], "tokens": 0}

    def apply(self, state: dict[str, Any], record: Record) -> None:
        if record.get("type") == "turn_completed":
            state["answered"].append(record["turn_id"])
            state["tokens"] += record["payload"]["usage"]["output_tokens"]


def main(base: str) -> None:
    with Store(base).open("fold-example") as journal:
        ledger = journal.project(Ledger())  # from the newest snapshot, and the records since
        ledger.close_interrupted()  # ends the turn that a crash left open

        for number in range(len(ledger.state()["answered"]) + 1, TURNS + 1):
            turn = f"t{number}"
            journal.append(events.turn_started(turn, f"What is {number} squared?"))
            reply = f"It is {number**2}. " + "Let me explain. " * 100
            journal.append_many(  # all or nothing
                [events.message(turn, reply), events.turn_completed(turn, {"output_tokens": 5})]
            )
            ledger.save_if_due()  # keeps the next resume short
            print(f"turn {number}", flush=True)

        state = ledger.state()
        print(f"done: {len(state['answered'])} turns, {state['tokens']} tokens")


if __name__ == "__main__":
    main(sys.argv[1])
