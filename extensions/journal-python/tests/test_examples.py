import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import DEADLINE

from agent_journal import Store

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))

# Runs an example, and kills it just after its third line.
KILLED = """
import builtins, os, runpy, signal, sys
lines, real_print = [], builtins.print
def print_then_die(*args, **options):
    real_print(*args, **{**options, "flush": True})
    lines.append(args)
    if len(lines) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
builtins.print = print_then_die
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(*args: object) -> subprocess.CompletedProcess[str]:
    argv = [sys.executable, *map(str, args)]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, timeout=DEADLINE, check=False)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_that_is_killed_goes_on_from_there(example: Path, tmp_path: Path) -> None:
    unbroken = run(example, tmp_path / "unbroken")
    killed = run("-c", KILLED, example, tmp_path / "broken")
    resumed = run(example, tmp_path / "broken")

    codes = [done.returncode for done in (unbroken, killed, resumed)]
    assert codes == [0, -signal.SIGKILL, 0]
    assert killed.stdout + resumed.stdout == unbroken.stdout
    store = Store(tmp_path / "broken")
    [session] = store.list()
    store.reader(session["session"]).verify()
