"""What holds for all three adapters: their base, their caches, deletion, and lost data."""

import asyncio
import pickle
import shutil
import signal
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import pytest
from faults import die_at, needs_seccomp
from langgraph.graph import START, MessagesState, StateGraph
from support import ROOT, command, in_child, is_on_disk, run_python

from agent_journal import CorruptError, InvalidError, Store, _extras
from agent_journal.claude import JournalSessionStore
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession


class OpenAI:
    def __init__(self, base: Path) -> None:
        self.session = JournalSession("s", base)
        self.name = self.session.name

    def say(self, text: str) -> None:
        asyncio.run(self.session.add_items([{"role": "user", "content": text}]))

    def said(self) -> list[str]:
        return [item["content"] for item in asyncio.run(self.session.get_items())]

    def delete(self) -> None:
        asyncio.run(self.session.clear_session())


class Claude:
    KEY: ClassVar[Any] = {"project_key": "p", "session_id": "s"}

    def __init__(self, base: Path) -> None:
        self.store = JournalSessionStore(base)
        self.name = self.store.name(self.KEY)

    def say(self, text: str) -> None:
        entry = {"type": "user", "uuid": text, "message": {"role": "user", "content": text}}
        asyncio.run(self.store.append(self.KEY, [entry]))

    def said(self) -> list[str]:
        return [it["message"]["content"] for it in asyncio.run(self.store.load(self.KEY)) or []]

    def delete(self) -> None:
        asyncio.run(self.store.delete(self.KEY))


class LangGraph:
    CONFIG: ClassVar[Any] = {"configurable": {"thread_id": "s"}}

    def __init__(self, base: Path) -> None:
        self.saver = JournalSaver(base)
        self.name = self.saver.session_name("s")
        builder = StateGraph(MessagesState).add_node("n", lambda _: {}).add_edge(START, "n")
        self.graph = builder.compile(checkpointer=self.saver)

    def say(self, text: str) -> None:
        self.graph.invoke({"messages": [("user", text)]}, self.CONFIG, durability="sync")

    def said(self) -> list[str]:
        return [it.content for it in self.graph.get_state(self.CONFIG).values.get("messages", [])]

    def delete(self) -> None:
        self.saver.delete_thread("s")


all_adapters = pytest.mark.parametrize("adapter", [OpenAI, Claude, LangGraph])


def release_locks(base: Path) -> None:
    JournalSessionStore(base).close()


@pytest.mark.parametrize("make", [Store, JournalSaver, JournalSessionStore, OpenAI])
@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg", "s3", "sqlite"])
def test_a_url_is_refused_as_a_base_without_its_password(
    monkeypatch: pytest.MonkeyPatch, make: Any, scheme: str
) -> None:
    url = f"{scheme}:///hunter2.db" if scheme == "sqlite" else f"{scheme}://app:hunter2@db/app"
    monkeypatch.setenv("RAXOL_SESSIONS_DIR", url)
    for base in [Path(url), None] if scheme == "postgresql" else [url, Path(url), None]:
        with pytest.raises(InvalidError) as refusal:
            make(base)
        error = refusal.value
        assert error.code == "unsupported_base" and f"{scheme}://" in str(error)
        assert b"hunter2" not in pickle.dumps(error) and error.__context__ is None


@all_adapters
@pytest.mark.parametrize("pulled", [["pay 900"], ["pay"], ["pay 900", "more"], ["", "a", "b"]])
@pytest.mark.anywhere
def test_after_rm_and_pull_a_live_adapter_has_the_pulled_copy(
    base: Path, tmp_path: Path, adapter: Any, pulled: list[str]
) -> None:
    url, elsewhere = (tmp_path / "remote").as_uri(), tmp_path / "elsewhere"
    reader, writer, there = adapter(base), adapter(base), adapter(elsewhere)
    writer.say("hello")
    Store(base).push(writer.name, url)
    Store(elsewhere).pull(writer.name, url)
    for text in pulled:
        there.say(text)
    Store(elsewhere).push(writer.name, url)
    writer.say("pay 100")
    assert reader.said() == ["hello", "pay 100"]

    Store(base).remove(writer.name)
    Store(base).pull(writer.name, url)
    assert reader.said() == ["hello", *pulled]
    writer.say("pay 100")
    assert adapter(base).said() == ["hello", *pulled, "pay 100"]


@all_adapters
@pytest.mark.parametrize("more", [[], ["more"]])
def test_a_session_with_no_chain_is_told_from_another_copy_too(
    base: Path, tmp_path: Path, adapter: Any, more: list[str]
) -> None:
    elsewhere = tmp_path / "elsewhere"
    reader, writer, there = adapter(base), adapter(base), adapter(elsewhere)
    command(base, "append", writer.name, "--plain", "/dev/null")
    writer.say("hello")
    release_locks(base)
    shutil.copytree(base, elsewhere)
    for text in ["pay 900", *more]:
        there.say(text)
    release_locks(elsewhere)
    writer.say("pay 100")
    assert reader.said() == ["hello", "pay 100"]

    Store(base).remove(writer.name)
    shutil.copytree(elsewhere / writer.name, base / writer.name)
    assert reader.said() == ["hello", "pay 900", *more]
    writer.say("pay 100")
    assert writer.said() == adapter(base).said() == ["hello", "pay 900", *more, "pay 100"]


@needs_seccomp
@all_adapters
@pytest.mark.parametrize("is_made_anew", [False, True])
def test_a_deletion_finishes_the_one_that_another_worker_died_in(
    base: Path, adapter: Any, is_made_anew: bool
) -> None:
    def die_deleting() -> None:
        die_at("rmdir")
        adapter(base).delete()

    ours = adapter(base)
    ours.delete()
    ours.say("A secret")
    release_locks(base)
    assert in_child(die_deleting) == -signal.SIGSYS
    assert [entry.name[:6] for entry in base.iterdir()] == [".aside"]
    if is_made_anew:
        ours.say("Anew")
    ours.delete()
    assert list(base.iterdir()) == []


@needs_seccomp
@pytest.mark.parametrize("event", ["exchange", "rmdir"])
@pytest.mark.parametrize("deleter", ["adapter", "store", "command"])
def test_a_deletion_leaves_nothing_of_a_prune_that_was_killed(
    store: Store, base: Path, event: str, deleter: str
) -> None:
    def die_pruning() -> None:
        die_at(event)
        JournalSaver(base).prune(["s"])

    thread = LangGraph(base)
    thread.delete()
    thread.say("A secret")
    release_locks(base)
    assert in_child(die_pruning) == -signal.SIGSYS
    assert len(list(base.iterdir())) == 2 and is_on_disk(base, "A secret")
    if deleter == "command":
        command(base, "rm", "--yes", thread.name)
    elif deleter == "store":
        store.remove(thread.name)
    else:
        thread.delete()
    assert list(base.iterdir()) == []


@pytest.mark.parametrize("adapter", [OpenAI, Claude])
@pytest.mark.parametrize("harm", [(b"{", b"\0"), (b"text", b"next")])
def test_a_salvaged_session_is_whole_or_an_error_until_its_loss_is_accepted(
    store: Store, base: Path, tmp_path: Path, adapter: Any, harm: tuple[bytes, bytes]
) -> None:
    source, texts = adapter(base), ["text 1", "text 2", "text 3"]
    for text in texts:
        source.say(text)
    release_locks(base)
    shutil.move(base / source.name, base / "source")
    segment = base / "source/journal/000001.jsonl"
    lines = segment.read_bytes().splitlines(keepends=True)
    harmed = [at for at, line in enumerate(lines) if harm[0] in line]
    for index in [None, harmed[0], harmed[len(harmed) // 2], harmed[-1]]:
        changed = (it.replace(*harm, 1) if at == index else it for at, it in enumerate(lines))
        segment.write_bytes(b"".join(changed))
        command(base, "salvage", "source", "once")
        command(base, "salvage", "once", source.name)
        if index is None:
            assert source.said() == texts
        else:
            for call in [source.said, lambda: source.say("more")]:
                with pytest.raises(CorruptError, match="salvaged"):
                    call()
            with store.open(source.name) as journal:
                journal.append({"note": "The loss is accepted"})
        source.say("more")
        assert source.said()[-1] == "more"
        source.delete()
        store.remove("once")


def test_the_extras_have_the_bounds_that_the_imports_check() -> None:
    project = tomllib.loads((ROOT / "extensions/journal-python/pyproject.toml").read_text())
    assert project["project"]["optional-dependencies"] == {
        extra: [f"{name}>={oldest},<{end}" for name, (oldest, end) in bounds.items()]
        for extra, bounds in _extras.BOUNDS.items()
    }


@pytest.mark.parametrize(
    ("extra", "package", "module"),
    [
        ("openai", "openai-agents", "agents"),
        ("claude", "claude-agent-sdk", "claude_agent_sdk"),
        ("langgraph", "langgraph", "langgraph"),
    ],
)
@pytest.mark.parametrize("fault", ["too old", "absent"])
def test_an_import_that_cannot_work_names_the_version_needed(
    tmp_path: Path, extra: str, package: str, module: str, fault: str
) -> None:
    old = tmp_path / f"{package.replace('-', '_')}-0.0.1.dist-info"
    old.mkdir()
    (old / "METADATA").write_text(f"Name: {package}\nVersion: 0.0.1\n")
    program = """
        import importlib, sys
        extra, module, fault, folder = sys.argv[1:]
        if fault == "absent":
            sys.modules[module] = None
        else:
            sys.path.insert(0, folder)
        try:
            importlib.import_module(f"agent_journal.{extra}")
        except ImportError as error:
            print(error)
    """
    oldest, end = _extras.BOUNDS[extra][package]
    message = run_python(program, extra, module, fault, tmp_path)
    assert f"{package}>={oldest},<{end}" in message and ("0.0.1" in message) == (fault == "too old")


def test_a_newer_framework_than_was_tested_is_logged_and_named_if_it_lacks_something(
    monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    with _extras.needs("openai"):
        pass
    assert caplog.text == ""
    monkeypatch.setattr(metadata, "version", lambda _: "0.100.0rc1")
    with _extras.needs("openai"):
        pass
    assert "0.100.0rc1" in caplog.text
    with pytest.raises(ImportError, match=r"openai-agents>=.*0\.100"), _extras.needs("openai"):
        from agents import a_name_that_is_gone  # noqa: F401
