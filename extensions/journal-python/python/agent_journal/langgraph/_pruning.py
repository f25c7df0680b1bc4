"""Which checkpoints a deletion takes, and what the others must carry so that no state changes."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from ._thread import Entry, History, Key, Thread, is_subgraph_run

_LANGGRAPHS_OWN_CHANNEL = re.compile(r"__\w+__|__pregel_\w+|(branch:to|join):.+")
"""The channels that carry a graph's input, edges and interrupts. None is a `DeltaChannel`."""


def all_but_latest(thread: Thread) -> set[Key]:
    """What `prune` deletes."""
    keys = thread.all_keys()
    dropped = {(namespace, id) for namespace, id in keys if id < (thread.latest(namespace) or "")}
    starters = _starters(thread)
    # A replay of the newest checkpoint starts a subgraph with `checkpointer=True` from the state that
    # it had then. If the subgraph is waiting at an interrupt, that is not its newest.
    newest = thread.latest("") or ""
    for namespace in starters:
        if not is_subgraph_run(namespace):
            dropped -= {*[key for key in thread.checkpoints(namespace) if key[1] < newest][-1:]}
    # An earlier deletion may have taken a run's starter and left the run.
    earlier = {key for key in starters.values() if key[1] < (thread.latest(key[0]) or "")}
    return dropped | _runs_started_by(dropped | (earlier - keys), starters, keys)


def of_runs(run_ids: Collection[str], thread: Thread) -> set[Key]:
    """What `delete_for_runs` deletes."""
    dropped = set()
    for key in thread.checkpoints():
        run_id = _metadata(thread, key).get("run_id")
        if run_id is not None and str(run_id) in run_ids:
            dropped.add(key)
    if not dropped:
        return dropped
    return dropped | _runs_started_by(dropped, _starters(thread), thread.all_keys())


def _metadata(thread: Thread, key: Key) -> dict[str, Any]:
    entry = thread.entry(*key)
    return thread.metadata(entry) if entry else {}


def _starters(thread: Thread) -> dict[str, Key]:
    """For each subgraph's namespace, the checkpoint of the graph around it that last started it."""
    starters = {}
    for namespace, id in dict(thread.checkpoints()).items():
        parents = _metadata(thread, (namespace, id)).get("parents") or {}
        around = [it for it in parents if not it or namespace.startswith(f"{it}|")]
        if namespace and around:
            nearest = max(around, key=len)
            starters[namespace] = nearest, parents[nearest]
    return starters


def _runs_started_by(gone: set[Key], starters: dict[str, Key], keys: set[Key]) -> set[Key]:
    """Those of `keys` that are in a subgraph's run that a checkpoint of `gone` started, at any depth."""
    runs: set[str] = set()
    # A namespace starts with the one around it, and so sorts after that.
    for namespace, starter in sorted(starters.items()):
        if is_subgraph_run(namespace) and (starter in gone or starter[0] in runs):
            runs.add(namespace)
    return {key for key in keys if key[0] in runs}


def kept_entries(thread: Thread, dropped: set[Key]) -> dict[Key, Entry | None]:
    """The entries of all but the `dropped` checkpoints. A key that has only writes has `None`.

    A checkpoint that loses its parent takes along the history of each channel that it has no value
    for, since a `DeltaChannel` is rebuilt from that. Nothing stored says for certain which channels
    those are, so a history is left out only where the channel is shown to be another kind.
    """
    channels = _channels(thread)
    entries = {key: thread.entry(*key) for key in thread.all_keys() - dropped}
    for key, entry in entries.items():
        if entry and (key[0], entry["parent"]) in dropped:
            lacking = sorted(channels[key[0]].difference(dict(entry["channels"])))
            entry["history"] = [
                (channel, history.seed, history.writes)
                for channel, history in thread.histories(key, lacking).items()
                if _is_needed(thread, key[0], channel, history)
            ]
        elif entry:
            thread.check_parent(key, entry)
    return entries


def _channels(thread: Thread) -> dict[str, set[str]]:
    """For each namespace, the channels of its state that have a value or a write anywhere."""
    found: dict[str, set[str]] = defaultdict(set)
    for key in thread.checkpoints():
        if entry := thread.entry(*key):
            found[key[0]].update(it[0] for it in (*entry["channels"], *entry.get("history", ())))
        found[key[0]].update(write.channel for write in thread.writes(key))
    return {
        namespace: {name for name in names if not _LANGGRAPHS_OWN_CHANNEL.fullmatch(name)}
        for namespace, names in found.items()
    }


def _is_needed(thread: Thread, namespace: str, channel: str, history: History) -> bool:
    """Whether a state may be rebuilt from this history. It is not if the channel was emptied after
    its seed, as an `EphemeralValue` is."""
    if history.writes or history.seed is None:
        return bool(history.writes)
    without = thread.entry(namespace, history.after_seed)
    if not without or not (seeded := thread.entry(namespace, without["parent"])):
        return True
    before, after = (thread.fields(it)["channel_versions"].get(channel) for it in (seeded, without))
    if after is None or after == before:
        return after is not None
    # A run's step names every `DeltaChannel` that it has no value for. An `update_state` may not.
    metadata = thread.metadata(without)
    counted = metadata.get("counters_since_delta_snapshot") or ()
    return metadata.get("source") != "loop" or channel in counted
