"""Between LangGraph's configs and results, and those of the native saver's calls."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from .. import _native
from ._checkpoints import NewCheckpoint, StoredCheckpoint, config_of, new_checkpoint, with_step


class UnknownId(str):
    """A session's name, in place of an id that can't be told from the name or from `meta.json`.

    It stands for that session wherever an id is taken. An equal plain string is an id like any other.
    """

    def __str__(self) -> str:
        return self


def get_tuple(saver: _native.Saver, config: RunnableConfig) -> CheckpointTuple | None:
    thread_id, namespace, id = place_of(config)
    stored = saver.checkpoint(native_thread(thread_id), namespace, id or None, None)
    if stored is None:
        return None
    found = StoredCheckpoint(*stored).to_tuple(thread_id, namespace)
    return found._replace(config=config) if id else found


def get_histories(
    saver: _native.Saver, config: RunnableConfig, channels: Sequence[str]
) -> Mapping[str, DeltaChannelHistory]:
    thread_id, namespace, id = place_of(config)
    loaded: dict[str, DeltaChannelHistory] = {}
    for channel, seeds, writes in saver.channel_histories(
        native_thread(thread_id), namespace, id or None, [*channels]
    ):
        loaded[channel] = {"writes": [(task, channel, value) for task, value in writes]}
        if seeds:
            loaded[channel]["seed"] = seeds[0]
    return loaded


def put_arguments(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: ChannelVersions,
) -> tuple[tuple[str, bool], NewCheckpoint, RunnableConfig]:
    """The thread and the checkpoint to store, and the config that then names it."""
    thread_id, namespace, parent = place_of(config)
    new = new_checkpoint(
        namespace, parent, checkpoint, get_checkpoint_metadata(config, metadata), new_versions
    )
    return native_thread(thread_id), new, config_of(thread_id, namespace, checkpoint["id"])


def write_arguments(
    config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
) -> tuple[tuple[str, bool], str, str, list[tuple[str, str, int, str, Any]]]:
    thread_id, namespace, _ = place_of(config)
    rows = [
        (task_path, task_id, WRITES_IDX_MAP.get(name, index), name, value)
        for index, (name, value) in enumerate(writes)
    ]
    return native_thread(thread_id), namespace, config["configurable"]["checkpoint_id"], rows


def list_checkpoints(
    saver: _native.Saver,
    thread_ids: Sequence[Any],
    wanted: Mapping[str, Any],
    filter: Mapping[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Iterator[CheckpointTuple]:
    only, end = wanted.get("checkpoint_id"), get_checkpoint_id(before) if before else None
    found = [
        (id, namespace, thread_id)
        for thread_id in thread_ids
        for namespace, id in saver.checkpoint_ids(
            native_thread(thread_id), wanted.get("checkpoint_ns")
        )
        if (not only or id == only) and (not end or id < end)
    ]
    accepts = partial(matches, filter) if filter else None
    count = 0
    for id, namespace, thread_id in sorted(found, key=lambda it: it[0], reverse=True):
        if limit is not None and count >= limit:
            return
        if stored := saver.checkpoint(native_thread(thread_id), namespace, id, accepts):
            count += 1
            yield StoredCheckpoint(*stored).to_tuple(thread_id, namespace)


def required_items(filter: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The items of a filter that only one spelling in JSON can equal, with that spelling's start."""

    def is_plain(value: object) -> bool:
        # `True` equals 1, and a large float is spelled with an exponent.
        return type(value) is str or (type(value) is int and 1 < abs(value) < 10**15)

    items = [(key, it) for key, it in filter.items() if key != "step" and is_plain(it)]
    return [(key, json.dumps(value)) for key, value in items if type(key) is str and key.isascii()]


def thread_id_of(id: str, is_name: bool) -> str:
    return UnknownId(id) if is_name else id


def place_of(config: RunnableConfig) -> tuple[Any, str, str | None]:
    """The thread, namespace and checkpoint that `config` names."""
    names = config["configurable"]
    return names["thread_id"], names.get("checkpoint_ns") or "", names.get("checkpoint_id")


def native_thread(thread_id: object) -> tuple[str, bool]:
    """A thread as the native saver takes it: its id, and whether that is only its session's name."""
    id = str(thread_id)
    return id, isinstance(id, UnknownId)


def matches(filter: Mapping[str, Any], metadata: CheckpointMetadata, step: int | None) -> bool:
    metadata = with_step(metadata, step)
    return all(metadata.get(name) == value for name, value in filter.items())


def list_of_ids(ids: Iterable[str]) -> list[str]:
    # Each letter of one id would name another thread, and that would be deleted.
    if isinstance(ids, str):
        raise TypeError("expected a list of ids, not one id")
    return [str(id) for id in ids]
