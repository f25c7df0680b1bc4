import asyncio
import base64
import itertools
import json
import multiprocessing
import random
import shutil
import threading
import uuid
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import pytest
import trio
from claude_agent_sdk import InMemorySessionStore, SessionStore
from claude_agent_sdk.testing import run_session_store_conformance
from support import (
    DEADLINE,
    ODD_IDS,
    ROOT,
    assert_same,
    command,
    command_json,
    damage,
    is_on_disk,
    random_json,
    sql,
)

from agent_journal import CorruptError, InvalidError, Store
from agent_journal.claude import JournalSessionStore

KEY: Any = {"project_key": "-srv-shop", "session_id": "3f2b8c1e-7a44-4c0b-9d55-0e6f1a2b3c4d"}
SUBAGENT: Any = {**KEY, "subpath": "subagents/agent-a1"}
SAMPLE = ROOT / "journal-cli/samples/claude.jsonl"


def prompt(text: Any, **more: Any) -> Any:
    return {"type": "user", "message": {"role": "user", "content": text}, **more}


def sample() -> list[Any]:
    return [json.loads(line) for line in SAMPLE.read_text().splitlines()]


@pytest.mark.anywhere
async def test_the_sdks_contracts_hold_with_none_skipped(tmp_path: Path) -> None:
    bases = (tmp_path / str(number) for number in itertools.count())
    # The suite skips the contracts of a method that a store only inherits.
    for method in ["list_sessions", "list_session_summaries", "delete", "list_subkeys"]:
        assert getattr(JournalSessionStore, method) is not getattr(SessionStore, method)
    await run_session_store_conformance(lambda: JournalSessionStore(next(bases)))


async def test_entries_are_the_conversation_that_an_import_makes(
    store: Store, base: Path, tmp_path: Path
) -> None:
    ours, entries = JournalSessionStore(base), sample()
    for start in range(0, len(entries), 5):
        await JournalSessionStore(base).append(KEY, entries[start : start + 5])
    await ours.append(SUBAGENT, [prompt("Look for sk-123", isSidechain=True, agentId="a1")])
    ours.close()
    name, subagent = ours.name(KEY), ours.name(SUBAGENT)

    store.import_transcript("imported", SAMPLE)
    assert command_json(base, "show", name) == command_json(base, "show", "imported")
    assert store.reader(name).meta()["title"] == store.reader("imported").meta()["title"]
    assert [json.loads(line) for line in command(base, "export", name).splitlines()] == entries
    [parent] = store.reader(subagent).meta()["parents"]
    assert (parent["session_id"], parent["relation"]) == (name, "spawn")
    assert [hit["session"] for hit in command_json(base, "search", "sk-123")] == [subagent]
    assert {name, subagent} <= {row["session"] for row in command_json(base, "ls")}
    command(base, "verify", name)
    command(base, "push", name, (tmp_path / "remote").as_uri())

    copy = {**KEY, "session_id": "copy"}
    command(base, "fork", subagent, ours.name(copy), "--redact", r"sk-\d+")
    [redacted] = await ours.load(copy)
    assert redacted["message"]["content"].startswith("Look for ") and "sk-" not in str(redacted)
    assert "copy" in [each["session_id"] for each in await ours.list_sessions(KEY["project_key"])]


@pytest.mark.anywhere
async def test_the_sdks_helpers_give_what_they_give_with_the_stock_store(base: Path) -> None:
    async def use(store: SessionStore) -> list[Any]:
        id, directory = KEY["session_id"], "/srv/shop"
        await store.append(KEY, sample())
        await store.append(SUBAGENT, [prompt("Help", uuid=str(uuid.UUID(int=1)), sessionId=id)])
        await sdk.rename_session_via_store(store, id, "A new title", directory)
        await sdk.tag_session_via_store(store, id, "urgent", directory)
        [info] = await sdk.list_sessions_from_store(store, directory)
        fork = await sdk.fork_session_via_store(store, id, directory)
        forked = await sdk.get_session_messages_from_store(store, fork.session_id, directory)
        await sdk.delete_session_via_store(store, fork.session_id, directory)
        return [
            (info.summary, info.first_prompt, info.tag, info.created_at),
            await sdk.get_session_messages_from_store(store, id, directory),
            [message.message for message in forked],
            await sdk.list_subagents_from_store(store, id, directory),
            await sdk.get_subagent_messages_from_store(store, id, "a1", directory),
        ]

    ours = await use(JournalSessionStore(base))
    assert ours == await use(InMemorySessionStore())
    assert all(ours) and ours[0][0] == "A new title"


def random_entry(rng: random.Random, uuids: list[str]) -> Any:
    value = rng.choice([random_json(rng), random_json(rng), b"\0bytes", (1, 2)])
    call = {"type": "tool_use", "id": "c1", "name": "Bash", "input": value}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": value}
    entry = rng.choice(
        [
            prompt(value),
            prompt([result]),
            {"type": "assistant", "message": {"id": "m1", "content": [call], "usage": value}},
            {"type": "custom-title", "customTitle": str(rng.random())},
            {"type": "x", "id": value, "$blob": "blobs/" + "0" * 64},
        ]
    )
    if rng.random() < 0.7:
        entry["parentUuid"] = rng.choice([None, *uuids[-3:]])
        uuids.append(str(uuid.UUID(int=len(uuids))))
        entry |= {"uuid": uuids[-1], "isSidechain": rng.random() < 0.2}
    return dict(rng.sample(list(entry.items()), len(entry)))


def without_times(listed: list[Any]) -> list[Any]:
    return sorted(({**each, "mtime": 0} for each in listed), key=lambda each: each["session_id"])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.anywhere
async def test_random_operations_give_what_the_stock_store_gives(base: Path, seed: int) -> None:
    rng, stock, uuids = random.Random(seed), InMemorySessionStore(), []
    handles = [JournalSessionStore(base), JournalSessionStore(base)]
    for _ in range(200):
        if rng.random() < 0.1:
            handles[0] = JournalSessionStore(base)
        main = {"project_key": rng.choice("pppP"), "session_id": rng.choice(["s", "s", "S:é"])}
        key = {**main, **rng.choice([{}, {}, {"subpath": "sub/b"}, {"subpath": "a"}])}
        name, *args = rng.choices(
            [
                ("append", key, [random_entry(rng, uuids) for _ in range(rng.randrange(5))]),
                ("load", key),
                ("list_subkeys", main),
                ("list_sessions", main["project_key"]),
                ("list_session_summaries", main["project_key"]),
                ("delete", key),
            ],
            weights=[10, 6, 2, 1, 2, 1],
        )[0]
        answers = [await getattr(each, name)(*args) for each in (rng.choice(handles), stock)]
        assert_same(*(map(without_times, answers) if "list_session" in name else answers))


@pytest.mark.anywhere
async def test_a_repeated_uuid_is_dropped_even_after_a_restart(base: Path) -> None:
    first, second, untracked = prompt("1", uuid="a"), prompt("2", uuid="b"), {"type": "tag"}
    await JournalSessionStore(base).append(KEY, [first, untracked, first])
    store = JournalSessionStore(base)
    await store.append(KEY, [prompt("changed", uuid="a"), untracked, second])
    await store.append(SUBAGENT, [first])
    assert await store.load(KEY) == [first, untracked, untracked, second]
    assert await store.load(SUBAGENT) == [first]


@pytest.mark.anywhere
async def test_a_refused_batch_stores_nothing_and_can_be_sent_again(base: Path) -> None:
    store, entry = JournalSessionStore(base), prompt("1", uuid="a")
    with pytest.raises(InvalidError, match=r'entry\["message"\]\["content"\]'):
        await store.append(KEY, [entry, prompt(object())])
    assert not await store.load(KEY)
    await store.append(KEY, [entry])
    assert await store.load(KEY) == [entry]


@pytest.mark.anywhere
async def test_appends_that_overlap_are_stored_in_the_order_of_the_calls(base: Path) -> None:
    store, entries = JournalSessionStore(base), [prompt(str(number)) for number in range(50)]
    await asyncio.gather(*(store.append(KEY, [entry]) for entry in entries))
    assert await store.load(KEY) == entries


async def test_nothing_that_is_handed_out_is_shared(base: Path) -> None:
    store = JournalSessionStore(base)
    await store.append(KEY, [prompt("Hello")])
    (await store.load(KEY))[0]["message"]["content"] = "changed"
    (await store.list_session_summaries(KEY["project_key"]))[0]["data"].clear()
    assert await store.load(KEY) == [prompt("Hello")]
    [summary] = await store.list_session_summaries(KEY["project_key"])
    assert summary["data"]["first_prompt"] == "Hello"


@pytest.mark.parametrize("left", ["stale", "spoilt", "absent"])
async def test_a_summary_is_right_whatever_a_crash_left_of_its_cache(base: Path, left: str) -> None:
    store, project = JournalSessionStore(base), KEY["project_key"]
    await store.append(KEY, [prompt("Hello")])
    [cache] = (base / store.name(KEY)).glob("summary.cache")
    stale = cache.read_bytes()
    await store.append(KEY, [{"type": "custom-title", "customTitle": "Newer"}])
    cache.write_bytes(stale if left == "stale" else b"\0" * len(stale))
    if left == "absent":
        cache.unlink()

    store = JournalSessionStore(base)
    [summary], [listed] = (
        await store.list_session_summaries(project),
        await store.list_sessions(project),
    )
    assert summary["data"]["custom_title"] == "Newer"
    assert summary["mtime"] == listed["mtime"] > 1e12


@pytest.mark.anywhere
async def test_odd_keys_keep_apart(base: Path) -> None:
    store = JournalSessionStore(base)
    keys = [{"project_key": "p", "session_id": id} for id in ODD_IDS]
    keys += [{"project_key": id, "session_id": "b"} for id in ODD_IDS]
    keys += [{**KEY, "subpath": id} for id in ODD_IDS if id]
    keys += [{"project_key": "a", "session_id": "b/b"}]
    for number, key in enumerate(keys):
        await store.append(key, [{"type": "x", "n": number}])
    for number, key in enumerate(keys):
        assert await store.load(key) == [{"type": "x", "n": number}]
    assert sorted(each["session_id"] for each in await store.list_sessions("p")) == sorted(ODD_IDS)
    assert await store.list_subkeys(KEY) == [id for id in ODD_IDS if id]


async def test_deleting_leaves_nothing_on_the_disk(base: Path) -> None:
    store = JournalSessionStore(base)
    await store.append(KEY, [prompt("A secret")])
    await store.append(SUBAGENT, [prompt("A secret")])
    assert is_on_disk(base, "A secret")
    await store.delete(KEY)
    assert list(base.iterdir()) == []


async def test_a_picture_and_a_value_of_100_mb_go_through_blobs(store: Store, base: Path) -> None:
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(20_000)).decode()
    source = {"type": "base64", "media_type": "image/png", "data": data}
    entries = [prompt([{"type": "image", "source": source}]), prompt("a line. " * 13_000_000)]
    ours = JournalSessionStore(base)
    await ours.append(KEY, entries)
    is_equal = await JournalSessionStore(base).load(KEY) == entries
    assert is_equal
    reader = store.reader(ours.name(KEY))
    assert len(list((reader.path / "blobs").iterdir())) == 2
    assert len(reader.resume("transcript")["state"]["turns"]) == 2


@pytest.mark.anywhere
async def test_damage_is_an_error_and_never_an_empty_transcript(base: Path) -> None:
    store, other = JournalSessionStore(base), {**KEY, "session_id": "other"}
    await store.append(KEY, [prompt("precious")])
    await store.append(other, [prompt("fine")])
    store.close()
    damage(base, store.name(KEY), "precious")
    for call in [store.load(KEY), store.append(KEY, [prompt("more")])]:
        with pytest.raises(CorruptError):
            await call
    assert len(await store.list_sessions(KEY["project_key"])) == 2
    # A copy of a session has no summary yet.
    if isinstance(base, str):
        sql(base, "UPDATE sessions SET summary = NULL")
    else:
        (base / store.name(KEY) / "summary.cache").unlink()
    summaries = await store.list_session_summaries(KEY["project_key"])
    assert [summary["session_id"] for summary in summaries] == ["other"]


def mirror(store: JournalSessionStore, worker: int) -> None:
    for number in range(10):
        shared, own = prompt("shared", uuid=f"s{number}"), prompt("own", uuid=f"{worker}-{number}")
        asyncio.run(store.append(KEY, [shared, own]))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.anywhere
def test_processes_share_a_transcript_and_store_each_entry_once(base: Path, method: str) -> None:
    store = JournalSessionStore(base)
    mirror(store, 0)
    with multiprocessing.get_context(method).Pool(2) as pool:
        pool.starmap_async(mirror, [(store, 1), (store, 2)], chunksize=1).get(DEADLINE)
    stored = [entry["uuid"] for entry in asyncio.run(store.load(KEY))]
    assert len(stored) == len(set(stored)) == 40


@pytest.mark.parametrize("harm", ["lost", "corrupt", "erased"])
async def test_a_picture_is_empty_only_if_it_was_erased(
    store: Store, base: Path, harm: str
) -> None:
    def picture(data: str) -> Any:
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return prompt([{"type": "image", "source": source}])

    ours, content = JournalSessionStore(base), b"\x89PNG\r\n\x1a\n" + bytes(20_000)
    await ours.append(KEY, [picture(base64.b64encode(content).decode())])
    [blob] = (base / ours.name(KEY) / "blobs").iterdir()
    if harm == "erased":
        with store.open(ours.name(KEY)) as journal:
            journal.erase_blob({"$blob": f"blobs/{blob.name}"})
        assert await ours.load(KEY) == [picture("")]
        return
    blob.unlink()
    if harm == "corrupt":
        blob.write_bytes(content[:-1] + b"!")
    with pytest.raises(CorruptError):
        await ours.load(KEY)


async def test_a_listing_does_not_believe_the_cache_of_other_records(
    base: Path, tmp_path: Path
) -> None:
    ours, theirs = JournalSessionStore(base), JournalSessionStore(tmp_path / "theirs")
    for store, text in [(ours, "Ours"), (theirs, "Hers")]:
        await store.append(KEY, [prompt(text)])
        store.close()
    [cache] = (base / ours.name(KEY)).glob("summary.cache")
    shutil.copy(cache, tmp_path / "theirs" / ours.name(KEY))
    [summary] = await theirs.list_session_summaries(KEY["project_key"])
    assert summary["data"]["first_prompt"] == "Hers"


@pytest.mark.anywhere
async def test_a_session_that_a_pull_has_added_to_is_dated_by_its_last_entry(
    store: Store, base: Path, tmp_path: Path
) -> None:
    other, url = tmp_path / "other", (tmp_path / "remote").as_uri()
    ours, theirs = JournalSessionStore(base), JournalSessionStore(other)
    await ours.append(KEY, [prompt("Here")])
    store.push(name := ours.name(KEY), url)
    Store(other).pull(name, url)
    await theirs.append(KEY, [prompt("There", timestamp="2070-01-01T00:00:00Z")])
    Store(other).push(name, url)
    store.pull(name, url)
    [listed] = await ours.list_sessions(KEY["project_key"])
    [summary] = await ours.list_session_summaries(KEY["project_key"])
    assert summary["mtime"] == listed["mtime"] == 3_155_760_000_000


@pytest.mark.anywhere
def test_the_sdks_contracts_and_the_order_of_appends_hold_under_trio(
    base: Path, tmp_path: Path
) -> None:
    bases = (tmp_path / str(number) for number in itertools.count())
    store, entries, called = JournalSessionStore(base), [prompt(str(n)) for n in range(30)], []

    async def append(entry: Any) -> None:
        called.append(entry)
        await store.append(KEY, [entry])

    async def main() -> None:
        await run_session_store_conformance(lambda: JournalSessionStore(next(bases)))
        async with trio.open_nursery() as nursery:
            for entry in entries:
                nursery.start_soon(append, entry)
        assert await store.load(KEY) == called
        with pytest.raises(InvalidError):
            await store.append(KEY, [prompt(object())])

    trio.run(main)


def test_under_trio_a_cancellation_ends_the_wait_for_a_lock(
    store: Store, base: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    ours, is_waiting = JournalSessionStore(base, wait=DEADLINE), threading.Event()
    sleep = trio.sleep
    monkeypatch.setattr(trio, "sleep", lambda pause: is_waiting.set() or sleep(pause))

    async def main() -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ours.append, KEY, [prompt("Never")])
            await trio.to_thread.run_sync(is_waiting.wait, DEADLINE)
            nursery.cancel_scope.cancel()
        assert await ours.load(KEY) == []

    with store.open(ours.name(KEY)):
        trio.run(main)


async def test_the_sdks_own_reader_finds_what_an_export_writes(
    store: Store, base: Path, tmp_path: Path
) -> None:
    ours, id, folder = JournalSessionStore(base), KEY["session_id"], tmp_path / "home/.claude"
    nested = {**KEY, "subpath": "subagents/workflows/run-1/agent-B2"}
    asked = prompt("Is agent_metadata a type?", uuid=str(uuid.UUID(int=1)), sessionId=id)
    # A subagent's first entries may come before its parent's.
    await ours.append(SUBAGENT, [{"type": "agent_metadata", "toolUseId": "old"}, asked])
    await ours.append(KEY, sample())
    await ours.append(SUBAGENT, [{"toolUseId": "c1", "type": "agent_metadata", "agentType": "a"}])
    await ours.append(nested, [asked])
    await ours.append({**KEY, "subpath": "subagents/agent-idle"}, [{"type": "agent_metadata"}])

    files = store.export(ours.name(KEY), folder)
    assert sorted(str(file.relative_to(folder / "projects/-srv-shop")) for file in files) == [
        f"{id}.jsonl",
        f"{id}/subagents/agent-a1.jsonl",
        f"{id}/subagents/agent-a1.meta.json",
        f"{id}/subagents/agent-idle.meta.json",
        f"{id}/subagents/workflows/run-1/agent-B2.jsonl",
    ]
    assert store.export(ours.name(KEY), folder / "projects/-srv-shop") == files
    assert [info.session_id for info in sdk.list_sessions()] == [id]
    stored = await sdk.get_session_messages_from_store(ours, id, "/srv/shop")
    assert sdk.get_session_messages(id) == stored != []
    for agent, call in [("a1", "c1"), ("B2", None)]:
        [message] = sdk.get_subagent_messages(id, agent)
        assert (message.message, message.parent_tool_use_id) == (asked["message"], call)
    subagents = folder / "projects/-srv-shop" / id / "subagents"
    assert (subagents / "agent-a1.meta.json").read_text() == '{"toolUseId":"c1","agentType":"a"}'
    assert json.loads((subagents / "agent-a1.jsonl").read_text()) == asked


async def test_a_key_that_is_no_path_is_exported_inside_the_folder(
    store: Store, base: Path, tmp_path: Path
) -> None:
    ours = JournalSessionStore(base)
    for number, odd in enumerate(["..", "../outside", "/etc", "a/b", "a\0b", ""]):
        key, folder = {"project_key": odd, "session_id": odd}, tmp_path / f"out{number}"
        await ours.append(key, [prompt("Hello", sessionId="s")])
        await ours.append({**key, "subpath": "../../x"}, [prompt("Help")])
        main, subagent = store.export(ours.name(key), folder)
        assert (main, subagent.parent) == (folder / "s.jsonl", folder / "s/subagents")


@pytest.mark.anywhere
async def test_a_push_and_a_pull_take_the_subagents_that_were_just_written(
    store: Store, base: Path, tmp_path: Path
) -> None:
    url, other = (tmp_path / "remote").as_uri(), Store(tmp_path / "other")
    ours, theirs = JournalSessionStore(base), JournalSessionStore(other.base)
    name, subagent, entries = ours.name(KEY), ours.name(SUBAGENT), [prompt("1"), prompt("2")]
    await ours.append(KEY, [prompt("Main")])
    await ours.append(SUBAGENT, entries[:1])
    assert store.push(name, url)["subagents"] == [subagent]
    other.pull(name, url)
    await ours.append(SUBAGENT, entries[1:])
    store.push(name, url)
    # This stores nothing, and leaves the subagent's lock with this process.
    await theirs.append(SUBAGENT, [])
    assert other.pull(name, url)["subagent_records"] > 0
    assert await theirs.load(SUBAGENT) == entries
