"""The example service, with workers that are killed. They share nothing but `base`."""

import itertools
import json
import os
import random
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_support import thread
from support import DEADLINE

from agent_journal import Store
from agent_journal.langgraph import JournalSaver

pytestmark = pytest.mark.anywhere

HERE = Path(__file__).parent
build_agent = runpy.run_path(str(HERE.parent / "examples/service/support_agent.py"))["build_agent"]


class Worker(NamedTuple):
    pid: int
    port: int

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)


class Payments(ThreadingHTTPServer):
    """A payment provider. It pays once for each key, and calls `before_reply` when it has."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), PaymentHandler)
        self.requests: list[tuple[str, int]] = []
        self.before_reply: Callable[[], object] = lambda: None

    def paid(self) -> Counter[int]:
        return Counter(order for _, order in set(self.requests))

    def handle_error(self, *_: object) -> None:
        """A worker that was killed takes no reply."""


class PaymentHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"]
        self.server.requests.append((self.headers["Idempotency-Key"], order))
        self.server.before_reply()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Service:
    def __init__(self, starter: Any, base: Path | str, homes: Path, payments: Payments) -> None:
        self.starter, self.base, self.homes, self.payments = starter, base, homes, payments
        self.client = httpx.Client(headers={"X-User": "u"}, timeout=DEADLINE, trust_env=False)
        self.workers: list[Worker] = []
        self.lock = threading.RLock()

    def start(self, moment: int | None = None) -> Worker:
        """A worker with an empty home, which is its working directory too."""
        with self.lock:
            (home := self.homes / str(len(self.workers))).mkdir(parents=True)
            environment = {
                "HOME": str(home),
                "TMPDIR": str(home),
                "SESSIONS": str(self.base),
                "PAYMENTS_URL": f"http://127.0.0.1:{self.payments.server_port}",
                "no_proxy": "*",
            }
            order = json.dumps({"environment": environment, "moment": moment})
            print(order, file=self.starter.stdin, flush=True)
            self.workers.append(Worker(*map(int, self.starter.stdout.readline().split())))
            return self.workers[-1]

    def call(self, worker: Worker, method: str, path: str, **options: Any) -> httpx.Response:
        return self.client.request(method, f"http://127.0.0.1:{worker.port}/chats{path}", **options)

    def get(self, worker: Worker, path: str, **options: Any) -> Any:
        return self.call(worker, "GET", path, **options).raise_for_status().json()

    def step(self, worker: Worker, chat: str, script: list[str]) -> bool:
        """Makes the request that a chat needs next, as a client would. It is false if there is none."""
        state = self.get(worker, f"/{chat}")
        asked = sum(message["role"] == "human" for message in state["messages"])
        if state["status"] == "unfinished":
            path, body = "resume", None
        elif state["status"] == "waiting":
            [id] = state["approvals"]
            path, body = f"approvals/{id}", {"approve": is_approved(script[asked - 1])}
        elif asked < len(script):
            path, body = "messages", {"text": script[asked]}
        else:
            return False
        # It is 409 if a write has landed since, which a database may have had from a killed worker.
        assert self.call(worker, "POST", f"/{chat}/{path}", json=body).status_code in (200, 409)
        return True

    def finish(self, worker: Worker, chat: str, script: list[str]) -> None:
        for _ in range(4 * len(script)):
            if not self.step(worker, chat, script):
                return
        raise AssertionError(f"the chat {chat} gets no further")

    async def check(self, scripts: dict[str, list[str]]) -> None:
        """Each chat is as it is with `InMemorySaver` and no kill, and each refund was paid once."""
        stored = build_agent(JournalSaver(self.base))
        for chat, script in scripts.items():
            assert await state_of(stored, f"u/{chat}") == await undisturbed(script), chat
        refunds = [it for script in scripts.values() for it in script if is_approved(it)]
        assert self.payments.paid() == Counter(int(text.split()[1]) for text in refunds)
        for row in Store(self.base).list():
            Store(self.base).reader(row["session"]).verify()


def is_approved(text: str) -> bool:
    return text.startswith("Refund") and text.endswith("please")


async def state_of(agent: Any, thread_id: str) -> Any:
    """All of a thread's state but its random ids. A call's id gives way to its number."""
    state = await agent.aget_state(thread(thread_id))
    messages = [it.model_dump(exclude={"id"}) for it in state.values["messages"]]
    numbers: dict[str, int] = {}
    for message in messages:
        for call in message.get("tool_calls", []):
            call["id"] = numbers.setdefault(call["id"], len(numbers))
        if id := message.get("tool_call_id"):
            message["tool_call_id"] = numbers[id]
            message["content"] = message["content"].replace(id, "ID")
    return {**state.values, "messages": messages}, state.tasks, state.metadata["step"]


async def undisturbed(script: list[str]) -> Any:
    agent = build_agent(InMemorySaver())
    for text in script:
        if "__interrupt__" in await agent.ainvoke({"messages": [("user", text)]}, thread()):
            decision = {"type": "approve" if is_approved(text) else "reject"}
            await agent.ainvoke(Command(resume={"decisions": [decision]}), thread())
    return await state_of(agent, "t")


@pytest.fixture(scope="module")
def starter() -> Iterator[Any]:
    argv, pipe = [sys.executable, "-B", HERE / "service_workers.py"], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True) as process:
        yield process


@pytest.fixture
def service(
    starter: Any, base: Path | str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Service]:
    monkeypatch.delenv("PAYMENTS_URL", raising=False)
    with Payments() as payments:
        threading.Thread(target=payments.serve_forever, args=[0.01]).start()
        service = Service(starter, base, tmp_path / "homes", payments)
        yield service
        for worker in service.workers:
            worker.kill()
        payments.shutdown()
        service.client.close()
    assert list(service.homes.glob("*/*")) == []


async def test_a_worker_is_killed_before_each_write_of_a_refund(service: Service) -> None:
    survivor, scripts = service.start(), {}
    for moment in itertools.count(1):
        chat, script = f"c{moment}", [f"Refund {moment} please"]
        scripts[chat] = script
        try:
            service.finish(service.start(moment), chat, script)
            break
        except httpx.TransportError:
            # No money has gone while the stored chat could still be refused its approval.
            is_waiting = service.get(survivor, f"/{chat}")["status"] == "waiting"
            assert not (is_waiting and service.payments.paid()[moment])
            service.finish(survivor, chat, script)
    assert moment > 10
    await service.check(scripts)


async def test_workers_are_killed_at_random_under_several_chats(service: Service) -> None:
    workers, seed = [service.start(), service.start()], random.randrange(2**32)
    print("seed", seed)
    scripts = {
        f"c{n}": ["Hello", f"Refund {n}1 please", f"Refund {n}2 now", f"Refund {n}3 please"]
        for n in range(1, 5)
    }
    kills = iter(range(4))

    def converse(chat: str) -> None:
        rng = random.Random(f"{seed} {chat}")
        while True:
            worker = rng.choice(workers)
            try:
                if not service.step(worker, chat, scripts[chat]):
                    return
            except httpx.TransportError:
                with service.lock:
                    assert worker not in workers, "a worker failed that nobody had killed"
                continue
            # The other chats are wherever their requests have got to.
            with service.lock:
                if rng.random() < 0.3 and next(kills, None) is not None:
                    victim = rng.randrange(2)
                    workers[victim].kill()
                    workers[victim] = service.start()

    with ThreadPoolExecutor(len(scripts)) as pool:
        list(pool.map(converse, scripts))
    await service.check(scripts)


async def test_a_refund_is_paid_once_though_its_worker_vanishes_or_two_run_it(
    service: Service,
) -> None:
    payments, (doomed, first, second) = service.payments, (service.start() for _ in range(3))
    scripts = {"vanished": ["Refund 1 please"], "overlap": ["Refund 2 please", "Where is 2?"]}
    payments.before_reply = doomed.kill
    with pytest.raises(httpx.TransportError):
        service.finish(doomed, "vanished", scripts["vanished"])
    assert service.get(first, "/vanished")["status"] == "unfinished"
    service.finish(first, "vanished", scripts["vanished"])

    # A client takes the first worker for dead while that is paying, and resumes on the second.
    is_paying, both = threading.Event(), threading.Barrier(2, timeout=DEADLINE)
    payments.before_reply = lambda: (is_paying.set(), both.wait())
    service.step(first, "overlap", scripts["overlap"])
    with ThreadPoolExecutor(1) as pool:
        approving = pool.submit(service.step, first, "overlap", scripts["overlap"])
        assert is_paying.wait(DEADLINE)
        service.step(second, "overlap", scripts["overlap"])
        approving.result()
    service.finish(first, "overlap", scripts["overlap"])
    assert service.get(first, "/overlap") == service.get(second, "/overlap")

    # Each tool ran twice. It is the key, which the stored call gave, that kept each payment to one.
    assert [order for _, order in payments.requests] == [1, 1, 2, 2]
    await service.check(scripts)


def test_two_messages_at_once_leave_a_chat_usable(service: Service) -> None:
    workers = [service.start(), service.start()]
    for worker in workers:
        service.get(worker, "/c")

    def send(worker: Worker) -> int:
        return service.call(worker, "POST", "/c/messages", json={"text": "Where is 7?"}).status_code

    with ThreadPoolExecutor(2) as pool:
        for _ in range(3):
            assert sorted(pool.map(send, workers)) in ([200, 200], [200, 409])
    assert send(workers[0]) == 200
    first, second = (service.get(worker, "/c") for worker in workers)
    roles = [message["role"] for message in first["messages"]]
    assert first == second and first["status"] == "ready"
    assert roles[-3:] == ["human", "tool", "ai"] and roles.count("human") >= 4


def test_every_worker_sees_a_deletion_a_prune_and_the_whole_sidebar(service: Service) -> None:
    first, second = service.start(), service.start()
    reply = service.call(first, "POST", "/streamed/messages", json={"text": "Hello"})
    *words, end = [json.loads(it[6:]) for it in reply.text.splitlines() if it.startswith("data: ")]
    assert len(words) > 1 and "".join(words) == end["messages"][-1]["text"]
    for chat in "deleted", "pruned":
        service.finish(first, chat, ["Where is 7?"])
        service.step(second, chat, ["Where is 7?", "Refund 7 please"])
    waiting = service.get(first, "/pruned")
    assert service.call(first, "POST", "/pruned/messages", json={"text": "?"}).status_code == 409
    assert service.get(first, "/pruned", headers={"X-User": "other"})["status"] == "new"

    [approval] = service.get(first, "/deleted")["approvals"]
    service.call(second, "DELETE", "/deleted").raise_for_status()
    service.call(second, "DELETE", "/pruned/history").raise_for_status()
    late = service.call(first, "POST", f"/deleted/approvals/{approval}", json={"approve": True})
    assert late.status_code == 409
    for worker in first, second:
        assert service.get(worker, "/deleted")["status"] == "new"
        assert len(service.get(worker, "/pruned/history")) == 1
        assert service.get(worker, "/pruned") == waiting
    service.finish(first, "pruned", ["Where is 7?", "Refund 7 please"])
    assert service.payments.paid() == {7: 1}

    service.call(first, "POST", "/own/messages", json={"text": "Hi"}, headers={"X-User": "other"})
    newcomer = service.start()
    page = service.get(newcomer, "", params={"limit": 1})
    rest = service.get(newcomer, "", params={"before": page["next"]})
    assert [(it["chat"], it["title"]) for it in page["chats"] + rest["chats"]] == [
        ("pruned", "Where is 7?"),
        ("streamed", "Hello"),
    ]
    assert rest["next"] is None


def test_a_worker_expires_idle_chats(service: Service, store: Store) -> None:
    for name, days in [("langgraph-idle", 31), ("langgraph-recent", 29), ("other", 31)]:
        with store.open(name) as journal:
            journal.append({"ts": time.time() - days * 86_400})
    worker, deadline = service.start(), time.monotonic() + DEADLINE
    while store.reader("langgraph-idle").exists():
        assert service.get(worker, "/any")["status"] == "new" and time.monotonic() < deadline
    assert [row["session"] for row in store.list()] == ["langgraph-recent", "other"]
