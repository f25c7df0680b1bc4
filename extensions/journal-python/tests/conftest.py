import os
from pathlib import Path

import pytest

from agent_journal import Store

# Before any framework is imported, and for every process that a test starts.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ["RAXOL_SESSIONS_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENAI_API_KEY"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def base(tmp_path: Path) -> Path:
    return tmp_path / "sessions"


@pytest.fixture
def store(base: Path) -> Store:
    return Store(base)
