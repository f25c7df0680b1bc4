"""`JournalSaver` against LangGraph's own suite, and against `InMemorySaver` call by call."""

import copy
import dataclasses
import datetime
import decimal
import random
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import (
    _DeltaSnapshot,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)
from langgraph.types import Send
from langgraph_support import SERDES, put, size, text, thread, values_of
from support import assert_same

from agent_journal import Store
from agent_journal.langgraph import JournalSaver


@pytest.mark.anywhere
async def test_it_passes_the_whole_conformance_suite(base: Path) -> None:
    @checkpointer_test(name="JournalSaver")
    async def saver() -> AsyncIterator[JournalSaver]:
        store = Store(base)
        for session in store.list():
            store.remove(session["session"])
        yield JournalSaver(base)

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert all(result.passed for result in results)
    assert sum(result.tests_passed for result in results) == 81


@dataclasses.dataclass
class Box:
    items: Any


SCALARS = [
    *[None, True, False, 0, 1, -1, 2**64 - 1, -(2**63), 1.0, 0.0, -0.0, 1e-7, 1e22, 5e-324],
    *[float("nan"), float("-inf"), "", "é💬", 'q"\\\n\0\x1b', "half \ud83d", "0" * 31 + "7"],
    *["9" * 32, "blobs/" + "0" * 64, b"", b"text", b"\xff\0", bytearray(b"ab"), uuid.UUID(int=5)],
    *[decimal.Decimal("1.10"), datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), Path("/a")],
]
KEYS = ["id", "hash", "$blob", "$json", "ref", "run", "map", "role", "content", "z", "", 1, (1, 2)]


def random_value(rng: random.Random, depth: int = 0) -> Any:
    def some() -> list[Any]:
        count = rng.choice([0, 1, 2, 3, 40 if depth == 0 else 2])
        return [random_value(rng, depth + 1) for _ in range(count)]

    match rng.randrange(10 if depth < 3 else 3):
        case 0 | 1:
            return copy.copy(rng.choice(SCALARS))
        case 2:
            return text(rng.randrange(20), rng.choice([10, 50, 400]))
        case 3 | 4:
            return some()
        case 5:
            return {rng.choice([*KEYS, str(index)]): it for index, it in enumerate(some())}
        case 6:
            kinds: list[Callable[[Any], Any]] = [tuple, deque, Box, _DeltaSnapshot]
            kinds.append(partial(Send, "node"))
            return rng.choice(kinds)(some())
    return random_message(rng)


def random_message(rng: random.Random) -> Any:
    content, id = text(rng.randrange(20), rng.choice([10, 400])), str(rng.randrange(1000))
    call = {"name": "run", "args": {"n": rng.choice([1, 1.0, True])}, "id": id}
    old_call = {"id": id, "type": "function", "function": {"name": "run", "arguments": "{}"}}
    kinds: list[Callable[[], Any]] = [
        lambda: HumanMessage(content, id=id),
        lambda: HumanMessage([{"type": "text", "text": content}], unknown=[id]),
        lambda: AIMessage(content, id=id, tool_calls=[call]),
        lambda: AIMessage(content).model_copy(
            update={"additional_kwargs": {"tool_calls": [old_call]}}
        ),
        lambda: AIMessage(content, response_metadata={"span": (1, 2)}),
        lambda: ToolMessage(content, tool_call_id=id, artifact=rng.choice(SCALARS)),
        lambda: RemoveMessage(id=id),
        lambda: {"role": "user", "content": content},
        lambda: ("user", content),
    ]
    return rng.choice(kinds)()


def edit(rng: random.Random, items: list[Any]) -> None:
    """Changes a list, or something in it, in place."""
    at = rng.randrange(len(items)) if items else 0
    match rng.randrange(8), items[at] if items else None:
        case 0, _:
            rng.shuffle(items)
        case 1, _:
            del items[at : at + 3]
        case 2 | 3, HumanMessage() | AIMessage() as message:
            message.content = text(rng.random())
        case 4 | 5, AIMessage() as message:
            message.response_metadata["n"] = rng.choice([0, 0.0, -0.0, False])
        case 2 | 3 | 4, dict() as inner if inner:
            first = next(iter(inner))
            inner[first] = inner.pop(first)
        case _:
            items[at:at] = [random_value(rng, 2) for _ in range(rng.choice([1, 1, 15]))]


def comparable(found: Any) -> Any:
    """A `CheckpointTuple`, less the order of its channels, on which the stock savers differ."""
    if found is None:
        return None
    checkpoint = found.checkpoint | {
        "channel_values": sorted(found.checkpoint["channel_values"].items())
    }
    return found._replace(checkpoint=sorted(checkpoint.items()))


class Pair:
    """Makes each call on both savers. Ours is one of two, as in two processes."""

    def __init__(self, base: Path, seed: int, serde: Any) -> None:
        self.rng = random.Random(seed)
        self.stock = InMemorySaver(serde=serde)
        self.unpruned = InMemorySaver(serde=serde)
        """It loses only whole threads, since no deletion may change a channel's history."""
        self.ours = [JournalSaver(base, serde=serde) for _ in range(2)]
        self.count = 0
        self.last_deleted = ""

    def saver(self) -> JournalSaver:
        return self.ours[self.rng.random() < 0.2]

    def both(self, call: Callable[[Any], Any]) -> Any:
        """Returns our result, having checked that it is the stock saver's."""
        results = []
        for saver in self.unpruned, self.stock, self.saver():
            try:
                results.append(call(saver))
            except (ValueError, TranscriptConflictError) as error:
                results.append(type(error))
        assert_same(*results[1:])
        return results[2]

    def config(self) -> Any:
        """One of the checkpoints of some thread and namespace, most often the newest."""
        id, namespace = self.rng.choice("aab"), self.rng.choice(["", "", "child:1"])
        names = {"thread_id": id, "checkpoint_ns": namespace}
        if ids := sorted(self.stock.storage[id][namespace]):
            names["checkpoint_id"] = self.rng.choice([ids[-1], ids[-1], self.rng.choice(ids)])
        return {"configurable": names}

    def put(self, config: Any, values: Any, versions: Any, changed: Any, id: str = "") -> Any:
        self.count += 1
        new = dict.fromkeys(changed, f"{self.count:032}")
        checkpoint = {"v": 4, "id": id or f"{self.count:05}", "channel_values": values}
        checkpoint |= {"channel_versions": versions | new, "versions_seen": {"node": versions}}
        metadata = {"step": self.count % 3, "run_id": f"run {self.count % 7}"}
        return self.both(lambda saver: saver.put(config, checkpoint, metadata, new))

    def step(self) -> None:
        rng, config = self.rng, self.config()
        parent = self.saver().get_tuple(config)
        values = parent.checkpoint["channel_values"] if parent else {}
        versions = parent.checkpoint["channel_versions"] if parent else {}
        for _ in range(rng.choice([1, 1, 3])):
            channel = rng.choice(["list", "list", "one", "other"])
            if channel == "list":
                edit(rng, values.setdefault(channel, []))
            elif rng.random() < 0.3:
                values.pop(channel, None)
            else:
                values[channel] = random_value(rng)
            given = {
                name: it for name, it in values.items() if name == channel or rng.random() < 0.9
            }
            config = self.put(config, given, versions, [channel])
            versions = versions | {channel: f"{self.count:032}"}

    def write(self) -> None:
        rng, config = self.rng, self.config()
        channels = rng.choices(["list", "one", "__error__", "__interrupt__"], k=rng.randrange(4))
        writes = [(channel, random_value(rng, 1)) for channel in channels]
        task, path = rng.choice("xyz"), rng.choice(["", "~a", "~b"])
        # A checkpoint whose parent was deleted has its history, and sees no later write to an ancestor.
        if config["configurable"].get("checkpoint_id", "") > self.last_deleted:
            self.both(lambda saver: saver.put_writes(config, writes, task, path))

    def read(self) -> None:
        rng, config = self.rng, self.config()
        self.both(lambda saver: comparable(saver.get_tuple(config)))
        if found := self.stock.get_tuple(config):
            lacking = (
                found.checkpoint["channel_versions"].keys() - found.checkpoint["channel_values"]
            )
            history = methodcaller(
                "get_delta_channel_history", config=config, channels=[*sorted(lacking), "none"]
            )
            assert_same(history(self.saver()), history(self.unpruned))
        options = {
            "filter": {"step": rng.randrange(3)},
            "before": config,
            "limit": rng.randrange(4),
        }
        options = dict(rng.sample(sorted(options.items()), 2))
        whole = {"configurable": config["configurable"] | {"checkpoint_id": None}}
        self.both(lambda saver: [comparable(found) for found in saver.list(whole, **options)])

    def delete(self) -> None:
        """`InMemorySaver` can only delete a whole thread, so the rest is done to its tables."""
        rng, stock, id = self.rng, self.stock, self.rng.choice("ab")
        run = f"run {rng.randrange(7)}"
        doomed = [it.config for it in stock.list(None, filter={"run_id": run})]
        match rng.randrange(4):
            case 0:
                self.both(lambda saver: saver.delete_thread(id))
                return
            case 1:
                self.saver().prune([id])
                listed = [
                    list(stock.list({"configurable": {"thread_id": id, "checkpoint_ns": ns}}))
                    for ns in ("", "child:1")
                ]
                doomed = [it.config for newest_first in listed for it in newest_first[1:]]
            case _:
                self.saver().delete_for_runs([run])
        for names in (config["configurable"] for config in doomed):
            key = names["thread_id"], names["checkpoint_ns"], names["checkpoint_id"]
            del stock.storage[key[0]][key[1]][key[2]]
            stock.writes.pop(key, None)
            self.last_deleted = max(self.last_deleted, key[2])

    def transcribe(self) -> None:
        """A write to a transcript, which is sound unless one of its fields is then made up."""
        rng, config = self.rng, self.config()
        parent = self.stock.get_tuple(config)
        before: Any = (
            parent.checkpoint if parent else {"channel_values": {}, "channel_versions": {}}
        )
        old, head = before["channel_values"].get("log", (None, 0))
        id, base = old, head
        fork: tuple[Any, Any] = None, None
        if old is None or rng.random() < 0.3:
            id, base = f"log{self.count}", rng.randint(0, head)
            fork = (old, base) if old else fork
        seqs = range(base + 1, base + 1 + rng.randrange(3))
        entries = [_TranscriptEntry(seq, f"m{seq}", random_message(rng)) for seq in seqs]
        write = _TranscriptWrite(id, base, base + len(entries), entries, *fork)
        faults: list[Any] = [{"base": 1}, {"head": 2}, {"fork_seq": 3}, {"transcript_id": "log0"}]
        faults += [{"parent_transcript_id": "log0"}, {"entries": [_TranscriptEntry(1, "", 0)]}]
        write = write._replace(**rng.choice(faults)) if rng.random() < 0.3 else write
        changed = ["log"] if rng.random() < 0.9 or entries or (id, base) != (old, head) else []
        stored = self.put(config, {"log": write}, before["channel_versions"], changed)
        if isinstance(stored, dict):
            for ref in (write.transcript_id, write.head), (id, rng.randrange(6)):
                self.both(methodcaller("get_transcript", config=config, ref=_TranscriptRef(*ref)))
            again = rng.choice([write, write, write._replace(head=write.head + 1)])
            self.put(config, {"log": again}, {}, ["log"], stored["configurable"]["checkpoint_id"])

    def compare_all(self, saver: JournalSaver) -> None:
        expected = sorted(self.stock.list(None), key=lambda it: it.checkpoint["id"], reverse=True)
        assert_same([*map(comparable, saver.list(None))], [*map(comparable, expected)])


@pytest.mark.parametrize(
    ("serde", "seed"), [*(("stock", seed) for seed in range(8)), ("encrypting", 8), ("own", 9)]
)
@pytest.mark.anywhere
def test_random_calls_give_what_the_stock_saver_gives(base: Path, serde: str, seed: int) -> None:
    pair = Pair(base, seed, SERDES[serde]())
    for call in pair.rng.choices(
        [pair.step, pair.write, pair.read, pair.delete], [12, 6, 6, 1], k=90
    ):
        call()
    pair.compare_all(JournalSaver(base, serde=SERDES[serde]()))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.anywhere
def test_random_transcript_writes_are_taken_or_refused_alike(base: Path, seed: int) -> None:
    pair = Pair(base, seed, None)
    for _ in range(80):
        pair.transcribe()
    pair.compare_all(JournalSaver(base))


def test_a_value_that_needs_pickle_comes_back_as_pickled(base: Path) -> None:
    serde = JsonPlusSerializer(pickle_fallback=True)
    value = [(1, 2), 2**70, *({"pair": (index, 1j)} for index in range(20))]
    put(JournalSaver(base, serde=serde), thread(), items=value)
    assert_same(values_of(JournalSaver(base, serde=serde)), {"items": value})
    with pytest.raises(NotImplementedError, match="pickle"):
        values_of(JournalSaver(base))


PICKLING: dict[str, Callable[[], Any]] = {
    "own": SERDES["own"],
    "fallback": partial(JsonPlusSerializer, pickle_fallback=True),
}


def stored_and_loaded(base: Path, serde: str, *values: Any) -> Any:
    saver = JournalSaver(base, serde=PICKLING[serde]())
    for value in values:
        # MessagePack has no complex numbers.
        put(saver, thread(), value=[1j, value])
    return values_of(JournalSaver(base, serde=PICKLING[serde]()))["value"][1]


@pytest.mark.parametrize("serde", PICKLING)
@pytest.mark.parametrize("count", [7, 10])
def test_a_value_with_back_references_keeps_them(base: Path, serde: str, count: int) -> None:
    root: Any = {"children": []}
    root["children"] += [{"parent": root, "n": n} for n in range(count)]
    root = stored_and_loaded(base, serde, root)
    assert [it["parent"] is root for it in root["children"]] == [True] * count


@pytest.mark.parametrize("serde", PICKLING)
def test_what_a_pickled_value_holds_twice_is_still_one_object(base: Path, serde: str) -> None:
    box = Box([])
    items = stored_and_loaded(base, serde, [box, 1, Box(box), *range(9), box])
    assert items == [box, 1, Box(box), *range(9), box]
    assert items[0] is items[2].items is items[-1]
    value = {"last": box, "n": 1, "all": [*range(9), box]}
    loaded = stored_and_loaded(base, serde, value)
    assert [*loaded.items()] == [*value.items()] and loaded["last"] is loaded["all"][-1]
    twice, alike = [box, box], [box, Box([])]
    assert len({*map(id, stored_and_loaded(base, serde, alike, twice))}) == 1
    assert len({*map(id, stored_and_loaded(base, serde, twice, alike))}) == 2


def test_a_shared_object_is_not_unrolled_and_the_rest_is_stored_once(base: Path) -> None:
    doubled: list[Any] = []
    for _ in range(50):
        doubled = [doubled, doubled]
    loaded = stored_and_loaded(base, "own", doubled)
    is_one = loaded[0] is loaded[1]
    assert is_one
    items = [Box(text(n, 1000)) for n in range(100)]
    stored_and_loaded(base, "own", *([*items[:n], items[0]] for n in range(90, 100)))
    assert size(base) < 250_000


@pytest.mark.anywhere
def test_a_value_that_cannot_be_serialized_stores_nothing_and_harms_nothing(base: Path) -> None:
    saver, message = JournalSaver(base), HumanMessage(text("kept"))
    endless: list[Any] = []
    endless.append(endless)
    for bad in object(), [object()], endless:
        with pytest.raises(TypeError):
            put(saver, thread(), messages=[message], bad=bad)
    assert saver.get_tuple(thread()) is None
    deep: Any = "end"
    for _ in range(110):
        deep = Box([deep])
    put(saver, thread(), messages=[message], deep=deep)
    assert values_of(JournalSaver(base)) == {"messages": [message], "deep": deep}
