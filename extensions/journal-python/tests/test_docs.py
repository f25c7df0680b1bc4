import os
import re
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, run_python

PAGES = "".join((ROOT / f"docs/{it}.md").read_text() for it in ["python", "python-api", "pipe"])
PROGRAMS = re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)


@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_a_program_in_the_manual_runs(
    number: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    run_python(PROGRAMS[number])
    assert list((tmp_path / "sessions").iterdir())
