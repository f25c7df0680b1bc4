"""The versions of the frameworks that the adapters were tested with."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata

BOUNDS = {
    "langgraph": {"langgraph": ("1.0.6", "1.4"), "langgraph-checkpoint": ("4.4", "4.5")},
    "openai": {"openai-agents": ("0.30", "0.31")},
    "claude": {"claude-agent-sdk": ("0.2.205", "0.3")},
}
"""For each extra of `pyproject.toml`: each package's oldest version, and the first that is too new."""


def _numbers(version: str) -> list[int]:
    """The numbers that a version starts with: `[1, 2, 0]` for `1.2.0rc1`."""
    return [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Surrounds an adapter's imports of its framework, so that an error names the versions needed.

    A version that is too old is refused. A newer one than was tested is refused if it lacks a name
    that the adapter imports, and is logged otherwise.
    """
    bounds, installed = BOUNDS[extra], {}
    for package in bounds:
        # A program that was bundled into one file has its packages without their metadata.
        with suppress(metadata.PackageNotFoundError):
            installed[package] = metadata.version(package)
    needed = " and ".join(f"{name}>={oldest},<{end}" for name, (oldest, end) in bounds.items())
    found = " and ".join(f"{name} {installed.get(name, 'is not installed')}" for name in bounds)
    message = f"agent_journal.{extra} needs {needed} (found: {found})"

    if any(_numbers(version) < _numbers(bounds[name][0]) for name, version in installed.items()):
        raise ImportError(message)
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{message}: {error}", name=error.name) from error
    except ImportError as error:
        raise ImportError(f"{message}: {error}", name=error.name) from error
    if any(_numbers(version) >= _numbers(bounds[name][1]) for name, version in installed.items()):
        logging.getLogger("agent_journal").warning("%s; newer versions are untested", message)
