import os
from pathlib import Path

import pytest

from agent_journal import Store

# Before any framework is imported, and for every process that a test starts.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("RAXOL_", "JOURNAL_DB", "CLAUDE_", "CODEX_", "PI_CODING_", "AWS_", "OPENAI_API_")):
            monkeypatch.delenv(name)


@pytest.fixture
def base(tmp_path: Path) -> Path:
    return tmp_path / "sessions"


@pytest.fixture
def store(base: Path) -> Store:
    return Store(base)
