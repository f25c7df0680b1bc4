"""Fork, spawn, the interpreter's exit, and Ctrl-C."""

import multiprocessing
import os
import signal
from pathlib import Path

import pytest
from support import DEADLINE, run_python, start_python

from agent_journal import Store


def append_in_turn(store: Store, worker: int) -> None:
    for number in range(5):
        with store.open("shared", wait=DEADLINE) as journal:
            journal.append({"worker": worker, "n": number})


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.anywhere
def test_workers_take_turns_at_one_session(store: Store, method: str) -> None:
    # The parent's background threads are running by the time that it forks.
    with store.open("parents") as parents:
        parents.append({})
        with multiprocessing.get_context(method).Pool(3) as pool:
            pool.starmap_async(append_in_turn, [(store, n) for n in range(3)]).get(DEADLINE)
        assert parents.append({}) == 2
    stored = sorted((record["worker"], record["n"]) for record in store.reader("shared"))
    assert stored == [(worker, number) for worker in range(3) for number in range(5)]


@pytest.mark.anywhere
def test_a_forked_child_can_neither_write_nor_unlock_its_parents_journal(base: Path) -> None:
    program = """
        import os, sys, warnings
        from agent_journal import JournalError, Store
        warnings.simplefilter("ignore", DeprecationWarning)
        store = Store(sys.argv[1])
        with store.open("s") as journal:
            journal.append({"by": "parent"})
            view = journal.project("summary")
            if os.fork() == 0:
                opening = lambda: store.open("s")
                for call in [lambda: journal.append({}), view.savepoint, journal.close, opening]:
                    try:
                        call()
                    except JournalError as error:
                        print(error.code)
                print(len(list(journal)))
                sys.exit()
            assert os.wait()[1] == 0
            print(journal.append({"by": "parent"}), journal.verify()[:2])
    """
    expected = ["inherited_handle", "inherited_handle", "journal_locked", "1", "2 2:"]
    assert run_python(program, base).splitlines() == expected


def test_exit_is_clean_while_daemon_threads_are_inside_the_module(store: Store, base: Path) -> None:
    program = """
        import sys, threading
        from agent_journal import Fold, Store

        class Count(Fold):
            name, version = "count", 1
            def init(self): return {"n": 0}
            def apply(self, state, record): state["n"] += 1

        store = Store(sys.argv[1])
        journal = store.open("s", durability="batched")
        busy = threading.Barrier(5)
        def keep_calling(call):
            call()
            busy.wait()
            while True:
                call()
        following = journal.follow()
        for call in [
            lambda: journal.append({}), lambda: journal.resume(Count()),
            lambda: store.search("x"), lambda: next(following),
        ]:
            threading.Thread(target=keep_calling, args=[call], daemon=True).start()
        busy.wait()
        print(journal.append({"last": True}))
    """
    for _ in range(3):
        offset = int(run_python(program, base))
        assert next(store.reader("s").records(offset))["last"]
        store.reader("s").verify()


@pytest.mark.parametrize(
    "call",
    [
        "journal.resume(Dawdling())",
        "view.state()",
        "journal.append_many(dawdle() or {} for _ in range(5))",
        "journal.put_blob(Dawdling())",
        "saver.put_writes(config, [('channel', [Dawdling()])], 'task')",
    ],
)
def test_exit_is_clean_while_a_daemon_thread_is_in_code_that_rust_called(
    base: Path, call: str
) -> None:
    program = f"""
        import sys, threading, time
        from agent_journal import Fold, Store

        inside = threading.Event()
        def dawdle():
            inside.set()
            time.sleep(0.02)

        class Dawdling(Fold):
            name, version = "dawdling", 1
            def init(self): return self
            def apply(self, state, record): dawdle()
            def __deepcopy__(self, memo): dawdle()
            def __fspath__(self): return dawdle() or sys.argv[1] + "/s/meta.json"
            def _asdict(self): return dawdle() or {{}}

        class SlowExit:
            def __del__(self, sleep=time.sleep): sleep(0.1)
        sys.modules["slow_exit"] = SlowExit()

        journal = Store(sys.argv[1]).open("s")
        journal.append({{}})
        view = journal.project(Dawdling())
        if "saver" in {call!r}:
            from agent_journal.langgraph import JournalSaver
            saver = JournalSaver(sys.argv[1])
            config = {{"configurable": {{"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "1"}}}}

        def keep_calling():
            while True:
                {call}
        inside.clear()
        threading.Thread(target=keep_calling, daemon=True).start()
        print(inside.wait())
    """
    assert run_python(program, base) == "True\n"


def test_an_exit_handler_can_wait_for_a_thread_that_folds(base: Path) -> None:
    program = """
        import atexit, sys, threading
        exiting = threading.Event()
        atexit.register(lambda: (exiting.set(), worker.join()))
        from agent_journal import Fold, Store

        class Count(Fold):
            name, version = "count", 1
            def init(self): return 0
            def apply(self, state, record): return state + 1

        journal = Store(sys.argv[1]).open("s")
        journal.append({})
        fold_last = lambda: (exiting.wait(), print(journal.resume(Count())["state"]))
        worker = threading.Thread(target=fold_last, daemon=True)
        worker.start()
    """
    assert run_python(program, base) == "1\n"


def test_a_journal_that_was_never_closed_is_closed_at_exit(store: Store, base: Path) -> None:
    program = """
        import sys
        from agent_journal import Store
        journal = Store(sys.argv[1]).open("s", durability="batched")
        journal.append({})
    """
    run_python(program, base)
    assert store.reader("s").last_offset() == 1
    assert not (base / "s/writer.lock").exists()


@pytest.mark.parametrize(
    "call",
    [
        'store.open("held", wait=float("inf"))',
        'store.remove("held", wait=1000)',
        'next(store.reader("held").follow(1000))',
        'store.import_transcript("new", sys.argv[2])',
        'store.reader("held").resume(Endless())',
    ],
)
def test_ctrl_c_ends_a_call_that_would_wait_for_ever(
    store: Store, base: Path, tmp_path: Path, call: str
) -> None:
    os.mkfifo(silent_pipe := tmp_path / "pipe")
    program = f"""
        import signal, sys, threading
        from agent_journal import Fold, Store

        class Endless(Fold):
            name, version = "endless", 1
            def init(self): return {{}}
            def apply(self, state, record):
                while True:
                    pass

        signal.signal(signal.SIGINT, signal.default_int_handler)
        store, calling = Store(sys.argv[1]), threading.Lock()
        # So this thread runs only once the call has given up the GIL, or has run for a second.
        sys.setswitchinterval(1)
        calling.acquire()
        threading.Thread(target=lambda: calling.acquire() and print("waiting", flush=True)).start()
        try:
            calling.release()
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """
    with store.open("held") as journal:
        journal.append({})
        process = start_python(program, base, silent_pipe)
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=DEADLINE) == ("interrupted\n", "")
        finally:
            process.kill()


def test_ctrl_c_ends_the_command(store: Store, base: Path) -> None:
    store.open("s").append({})
    program = """
        import signal, sys
        from agent_journal.__main__ import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(main())
    """
    process = start_python(program, "--dir", base, "tail", "--follow", "s")
    try:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == -signal.SIGINT
    finally:
        process.kill()


def test_the_package_imports_no_framework() -> None:
    program = """
        import sys
        before = set(sys.modules)
        import agent_journal
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*loaded - sys.stdlib_module_names)
    """
    assert run_python(program) == "agent_journal\n"
