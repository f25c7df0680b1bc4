"""A durable session from Python, through a pipe: `python3 journal-cli/examples/harness.py`.

It needs `journal` on the PATH. It runs itself twice: the first run checkpoints its own state and
is killed during a tool call, and the second resumes.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import Any

Json = dict[str, Any]


class Session:
    """A session that is open for writing, and the state folded from it."""

    def __init__(self, name: str) -> None:
        # Appending nothing creates the session if it is new.
        subprocess.run(["journal", "append", name, "--ack"], input=b"", check=True)
        resume = ["journal", "resume", name, "--fold", "external", "--close"]
        self.resumed: Json = json.loads(subprocess.check_output(resume))
        self.state: Json = self.resumed["state"] or {"prompts": [], "results": 0}
        for record in self.resumed["tail"]:
            self.apply(record)
        # The pipes carry bytes, so that only "\n" ends a line.
        append = ["journal", "append", name, "--ack"]
        self.pipe = subprocess.Popen(append, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def apply(self, event: Json) -> None:
        if event["type"] == "turn_started":
            self.state["prompts"].append(event["payload"]["prompt"])
        elif event["payload"].get("item_type") == "tool_result":
            self.state["results"] += 1

    def ask(self, message: object) -> Any:
        """Sends one line, and waits for the one that answers it."""
        assert self.pipe.stdin and self.pipe.stdout
        self.pipe.stdin.write(json.dumps(message).encode() + b"\n")
        self.pipe.stdin.flush()
        reply = self.pipe.stdout.readline()
        if not reply:
            raise RuntimeError(f"journal stopped with exit code {self.pipe.wait()}")
        return json.loads(reply)

    def log(self, turn: str, event_type: str, **payload: object) -> int:
        """Returns the record's offset once it is durable."""
        event = {"family": "loop", "type": event_type, "turn_id": turn, "payload": payload}
        offset = int(self.ask(event))
        self.apply(event)
        return offset

    def checkpoint(self, tip: int) -> None:
        reply = self.ask(["checkpoint", {"state": self.state, "tip": tip}])
        if "error" in reply:
            raise RuntimeError(reply["message"])

    def close(self) -> None:
        self.pipe.communicate()


def turn(session: Session, name: str, prompt: str, *, die: bool = False) -> None:
    session.log(name, "turn_started", prompt=prompt)
    session.log(name, "item_completed", item_type="tool_use", name="shell", call_id="c1")
    if die:
        os.killpg(0, signal.SIGKILL)
    session.log(name, "item_completed", item_type="tool_result", call_id="c1", result="ok")
    session.checkpoint(tip=session.log(name, "turn_completed"))


def first_run() -> None:
    session = Session("run-42")
    turn(session, "t1", "Run the tests")
    turn(session, "t2", "Deploy", die=True)


def second_run() -> None:
    session = Session("run-42")
    print("resumed from the checkpoint at offset", session.resumed["checkpoint"])
    print("calls that may have run:", session.resumed["interrupted"]["calls"])
    turn(session, "t3", "Check whether it deployed")
    session.close()
    print("state:", session.state)
    assert session.resumed["checkpoint"] == 5
    assert session.state == {
        "prompts": ["Run the tests", "Deploy", "Check whether it deployed"],
        "results": 3,
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["first"]:
        # In a process group of its own, so that the kill takes this run and its `journal` alone.
        os.setpgid(0, 0)
        first_run()
    else:
        with tempfile.TemporaryDirectory() as base:
            os.environ.update(RAXOL_SESSIONS_DIR=base, JOURNAL_DB="")
            # Reading its standard error to the end waits for its `journal` to be gone too.
            first = subprocess.run(
                [sys.executable, __file__, "first"], stderr=subprocess.PIPE, check=False
            )
            assert first.returncode == -signal.SIGKILL, first.stderr
            second_run()
