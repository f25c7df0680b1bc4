"""What `JournalSaver` leaves on the disk, and what it makes of what it finds there."""

import copy
import dataclasses
import hashlib
import os
import pickle
import sqlite3
from pathlib import Path
from typing import Any, ClassVar

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_support import (
    SERDES,
    answer,
    ask,
    encrypting,
    messages_of,
    one_node,
    put,
    size,
    text,
    thread,
    values_of,
)
from support import ODD_IDS, command, command_json, damage, is_on_disk

from agent_journal import Store
from agent_journal.errors import CorruptError, NotFoundError
from agent_journal.langgraph import JournalSaver


def test_a_change_to_a_long_list_costs_far_less_than_its_references(base: Path) -> None:
    saver, items = JournalSaver(base), [text(index, 50) for index in range(5000)]
    config = put(saver, thread(), items=items)
    changes = [[*items, "last"], ["first", *items], items[7:], items[:2500] + items[2501:]]
    for changed in [*changes, items[2500:] + items[:2500]]:
        before = size(base)
        config = put(saver, config, items=changed)
        assert size(base) - before < 4000
        assert values_of(JournalSaver(base)) == {"items": changed}


def test_only_a_new_message_is_serialized(base: Path) -> None:
    saver = JournalSaver(base)
    graph = one_node(answer, saver)
    for turn in range(20):
        ask(graph, turn)
    dumped, dump = [], HumanMessage.model_dump

    def note_and_dump(message: HumanMessage) -> Any:
        dumped.append(message.id)
        return dump(message)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HumanMessage, "model_dump", note_and_dump)
        ask(graph, 20)
    assert set(dumped) == {"20"}


@pytest.mark.parametrize("serde", SERDES)
def test_changing_what_was_put_or_loaded_changes_nothing_stored(base: Path, serde: str) -> None:
    def make() -> list[Any]:
        call = {"name": "run", "args": {"paths": ["a"]}, "id": "c"}
        items = [AIMessage(text(1), tool_calls=[call]), {"text": text(2), "tags": []}]
        return items + copy.deepcopy(items)

    def spoil(items: list[Any]) -> None:
        items[0].tool_calls[0]["args"]["paths"].append("b")
        items[0].content = items[0].extra = "changed"
        items[1]["tags"].append("changed")

    saver, given = JournalSaver(base, serde=SERDES[serde]()), make()
    put(saver, thread(), items=given)
    spoil(given)
    for _ in range(4):
        loaded = values_of(saver)["items"]
        assert loaded == make()
        assert "extra" not in loaded[0].model_fields_set
        spoil(loaded)
        assert loaded[2:] == make()[2:]


@dataclasses.dataclass
class Counted:
    label: str
    made: ClassVar[list[str]] = []

    def __post_init__(self) -> None:
        self.made.append(self.label)


def test_a_class_that_the_serializer_does_not_allow_is_never_made(base: Path) -> None:
    label = text("label")
    put(JournalSaver(base), thread(), items=[Counted(label)], one=Counted(label))
    strict = JournalSaver(base, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    allowing = strict.with_allowlist([(__name__, "Counted")])
    for _ in range(3):
        Counted.made.clear()
        assert values_of(strict) == {"items": [{"label": label}], "one": {"label": label}}
        assert Counted.made == []
        assert values_of(allowing) == {"items": [Counted(label)], "one": Counted(label)}


class Subclassed(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return super().dumps_typed(obj)


class Salted(JsonPlusSerializer):
    """It never writes the same bytes twice."""

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(obj)
        return f"salted {kind}", os.urandom(4) + data

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return super().loads_typed((data[0].removeprefix("salted "), data[1][4:]))


@pytest.mark.parametrize("kind", [JsonPlusSerializer, Subclassed, Salted])
def test_plain_data_is_not_stored_as_the_object_that_it_stood_in_for(base: Path, kind: Any) -> None:
    def items(make: Any) -> list[Any]:
        return [it for n in range(60) for it in (make(label=text(n)), [make(label=text(-n))])]

    put(JournalSaver(base, serde=kind()), thread(), items=items(Counted))
    strict = JournalSaver(base, serde=kind(allowed_msgpack_modules=None))
    assert values_of(strict) == {"items": items(dict)}
    put(strict, thread(), items=items(dict))
    assert values_of(JournalSaver(base, serde=kind())) == {"items": items(dict)}


class Reversing:
    def encrypt(self, data: bytes) -> tuple[str, bytes]:
        return "reversed", data[::-1]

    def decrypt(self, name: str, data: bytes) -> bytes:
        return data[::-1]


@pytest.mark.anywhere
def test_a_pickled_saver_has_the_same_base_and_serializer(base: Path) -> None:
    strict = JsonPlusSerializer(allowed_msgpack_modules=None)
    cases: list[tuple[Any, Any]] = [
        (None, Counted("a")),
        (SERDES["own"](), Counted("a")),
        (strict, {"label": "a"}),
        (strict.with_msgpack_allowlist([Counted]), Counted("a")),
        (Subclassed(allowed_msgpack_modules=None), {"label": "a"}),
        (EncryptedSerializer(Reversing(), strict), {"label": "a"}),
    ]
    for id, (serde, expected) in enumerate(cases):
        saver = JournalSaver(base, serde=serde)
        put(saver, thread(id), one=Counted("a"))
        for other in pickle.loads(pickle.dumps(saver)), copy.deepcopy(saver), copy.copy(saver):
            assert values_of(other, thread(id)) == {"one": expected}


def test_moving_from_sqlite_keeps_an_object_whose_class_is_not_allowed(
    base: Path, tmp_path: Path
) -> None:
    put(SqliteSaver(sqlite3.connect(tmp_path / "db")), thread(), items=[Counted("kept")])
    strict = JsonPlusSerializer(allowed_msgpack_modules=None)
    JournalSaver(base, serde=strict).import_sqlite(tmp_path / "db")
    assert values_of(JournalSaver(base)) == {"items": [Counted("kept")]}


def test_an_encrypted_thread_shows_no_text_and_no_hash_of_it(base: Path) -> None:
    saver, huge = JournalSaver(base), text("huge", 2 << 20)
    # A serializer that is set later must count as well.
    saver.serde = encrypting()
    config = thread() | {"metadata": {"owner": "alice@example.org"}}
    values = {"messages": [HumanMessage(text("secret"))], "by_name": {"a-secret-key": huge}}
    for _ in range(3):
        put(saver, config, **values)
        saver = JournalSaver(base, serde=encrypting())
    saver.prune(["t"])
    saver.copy_thread("t", "copy")

    digest = hashlib.sha256(huge.encode()).hexdigest()
    for plain in "secret", "alice", "<huge>", "by_name", "HumanMessage", digest:
        assert not is_on_disk(base, plain)
    blobs = [file.name for file in base.glob("*/blobs/*")]
    assert len({digest, *blobs}) == 3
    assert values_of(saver, thread("copy")) == values
    with pytest.raises(ValueError, match="MAC check failed"):
        values_of(JournalSaver(base, serde=encrypting(b"x" * 16)))
    with pytest.raises(NotImplementedError):
        values_of(JournalSaver(base))


@pytest.mark.parametrize(("serde", "megabytes"), [("stock", 100), ("encrypting", 3), ("own", 3)])
def test_a_huge_value_is_stored_once_in_a_blob(base: Path, serde: str, megabytes: int) -> None:
    values = {
        "text": "é" + "x" * megabytes * 10**6,
        "inside": [HumanMessage("", data=b"\xff" * 2**21)],
    }
    saver = JournalSaver(base, serde=SERDES[serde]())
    put(saver, put(saver, thread(), **values), **values)
    assert size(base) < (megabytes + 2.2) * 10**6
    assert values_of(JournalSaver(base, serde=SERDES[serde]())) == values
    for blob in base.glob("*/blobs/*"):
        blob.unlink()
    with pytest.raises(NotFoundError):
        values_of(saver)


def test_many_small_values_are_spread_over_records(base: Path) -> None:
    items = [text(index, 10_000) for index in range(900)]
    put(JournalSaver(base), thread(), items=items)
    assert values_of(JournalSaver(base)) == {"items": items}
    assert Store(base).reader("langgraph-t").last_offset() == 3


@pytest.mark.anywhere
def test_any_thread_id_works_and_is_listed(base: Path) -> None:
    saver = JournalSaver(base)
    for number, id in enumerate(ODD_IDS):
        put(saver, thread(id), number=number)
    found = {
        it.config["configurable"]["thread_id"]: it.checkpoint["channel_values"]["number"]
        for it in JournalSaver(base).list(None)
    }
    assert found == {id: number for number, id in enumerate(ODD_IDS)}
    with pytest.raises(TypeError):
        saver.prune("chat", strategy="delete")
    with pytest.raises(ValueError, match="strategy"):
        saver.prune(["chat"], strategy="oldest")


def test_a_fork_whose_id_is_not_known_is_listed_and_deleted_from(base: Path) -> None:
    saver = JournalSaver(base)
    saver.put(thread("User:1"), empty_checkpoint(), {"run_id": "secret run"}, {})
    put(saver, thread("User:1"), kept=1)
    fork = saver.session_name("User:2")
    command(base, "fork", saver.session_name("User:1"), fork)
    listed = list(saver.list(None))
    ids = [it.config["configurable"]["thread_id"] for it in listed]
    assert sorted(ids) == ["User:1", "User:1", fork, fork]
    assert [saver.get_tuple(it.config) for it in listed] == listed
    saver.delete_for_runs(["secret run"])
    assert not is_on_disk(base, "secret run")
    assert values_of(saver, thread("User:2")) == {"kept": 1}
    saver.delete_thread(max(ids))
    assert saver.get_tuple(thread("User:2")) is None


@pytest.mark.parametrize("meta", ["{}", "", "[1]"])
def test_a_thread_with_a_damaged_meta_file_is_not_passed_over(base: Path, meta: str) -> None:
    with JournalSaver(base) as saver:
        for id in "A:1", "z":
            saver.put(thread(id), empty_checkpoint(), {"run_id": "run"}, {})
    (base / saver.session_name("A:1") / "meta.json").write_text(meta)
    with pytest.raises(CorruptError):
        list(saver.list(None))
    with pytest.raises(CorruptError):
        saver.delete_for_runs(["run"])
    assert saver.get_tuple(thread("z")) is None


@pytest.mark.anywhere
def test_damage_is_an_error_and_a_salvage_gives_no_wrong_state(base: Path) -> None:
    saver = JournalSaver(base)
    for turn in range(4):
        ask(one_node(answer, saver), turn)
    saver.close()
    damage(base, "langgraph-t", '"<question 1>')
    calls: list[Any] = [lambda: saver.get_tuple(thread()), lambda: list(saver.list(None))]
    for call in [*calls, lambda: put(saver, thread(), x=1), lambda: saver.prune(["t"])]:
        with pytest.raises(CorruptError):
            call()
    command(base, "salvage", "langgraph-t", "langgraph-rest")
    with pytest.raises(CorruptError, match="lacks its value"):
        saver.get_tuple(thread("rest"))
    saver.delete_thread("t")
    assert saver.get_tuple(thread()) is None


def use_a_tool(state: Any) -> Any:
    id = f"call-{len(state['messages'])}"
    call = {"name": "look_up", "args": {"key": "sk-live-1234"}, "id": id}
    blocks: list[Any] = [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "Looking."},
    ]
    result = ToolMessage(text(f"the key sk-live-1234 is in {id}"), tool_call_id=id)
    return {"messages": [AIMessage(blocks, tool_calls=[call]), result, AIMessage("Found it.")]}


def test_the_command_reads_a_thread_as_a_conversation(base: Path, tmp_path: Path) -> None:
    saver = JournalSaver(base)
    graph = one_node(use_a_tool, saver)
    for given in ("user", "Find it"), {"role": "user", "content": "Find it"}, "Find it":
        graph.invoke({"messages": [given]}, thread(), durability="sync")

    for _ in "as written", "as pruned":
        turns = command_json(base, "show", "langgraph-t")
        assert [(turn["prompt"], turn["status"]) for turn in turns] == [
            ("Find it", "completed")
        ] * 3
        page = command(base, "show", "langgraph-t")
        for said in "~ Hmm.", "Looking.", 'look_up key="sk-live', "│ <the key", "Found it.":
            assert page.count(said) == 3
        assert len(Store(base).search("is in call-5")) == 1
        saver.prune(["t"])
    assert [row["first_prompt"] for row in command_json(base, "ls")] == ["Find it"]
    Store(base).push("langgraph-t", (tmp_path / "remote").as_uri())
    Store(tmp_path / "other").pull("langgraph-t", (tmp_path / "remote").as_uri())
    assert values_of(JournalSaver(tmp_path / "other")) == values_of(saver)


@pytest.mark.parametrize(
    "pattern", ["sk-live-1234", r"sk-live|\d{2}|ref|map|entry|nodes|langgraph|Message|[a-z_]{16}"]
)
def test_a_redacted_fork_is_a_thread_that_goes_on(base: Path, pattern: str) -> None:
    graph = one_node(use_a_tool, JournalSaver(base))
    for turn in "abcde":
        ask(graph, turn)
    graph.update_state(thread(), {"messages": [HumanMessage(text("sk-live-1234", 2 << 20))]})
    command(base, "fork", "langgraph-t", "langgraph-clean", "--redact", pattern)

    assert not is_on_disk(base / "langgraph-clean", "sk-live")
    clean = messages_of(graph, thread("clean"))
    assert [type(it) for it in clean] == [type(it) for it in messages_of(graph)]
    assert clean[2].text.startswith("<the key [REDACTED]") and "[REDACTED]" in clean[-1].text
    assert ask(graph, "f", thread("clean"))["messages"][:-4] == clean
    assert len(list(graph.get_state_history(thread("clean")))) == 19
