"""What every part of the benchmark needs: messages, scratch space, and a way to report."""

import gc
import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from agent_journal import Store

_T = TypeVar("_T")

_WORDS = "the of and to in is that for it as with was on be by at this from or an test file error"


@dataclass(frozen=True)
class Workload:
    name: str
    texts: Sequence[str]

    def text(self, index: int) -> str:
        """A message. No two are equal, so none is saved by storing equal ones once."""
        return f"{index} {self.texts[index % len(self.texts)]}"

    @classmethod
    def of_3_kb(cls) -> "Workload":
        words, rng = _WORDS.split(), random.Random(1)

        def line() -> str:
            return " ".join(rng.choices(words, k=24))

        return cls("3 KB", ["\n".join(line() for _ in range(50))[:3000] for _ in range(50)])

    @classmethod
    def of_transcripts(cls, paths: Sequence[Path], scratch: Path) -> "Workload":
        """The prompts, answers and tool results of other agents' transcripts, or of folders of them."""
        files = [it for path in paths for it in sorted(path.rglob("*.jsonl")) or [path]]
        store, texts = Store(scratch), []
        for number, file in enumerate(files):
            store.import_transcript(str(number), file)
            for record in store.reader(str(number)):
                payload = record["payload"] if record.get("family") == "loop" else {}
                said = payload.get("prompt") or payload.get("content") or payload.get("result")
                if said:
                    texts.append(said if isinstance(said, str) else json.dumps(said))
        if not texts:
            raise SystemExit("the transcripts have no messages")
        # So that a short run draws on all the transcripts, and not only on the start of the first.
        random.Random(1).shuffle(texts)
        return cls("real", texts)


@dataclass(frozen=True)
class Bench:
    dir: Path
    repeats: int
    turns: Sequence[int]
    workloads: Sequence[Workload]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.dir) as dir:
            yield Path(dir)

    def interleave(self, *contenders: Callable[[], _T], repeats: int = 0) -> list[list[_T]]:
        """Each contender's results. Every repeat starts with another, so that all meet the same moods
        of the machine, and none pays for the garbage or the unwritten pages of the one before."""
        results: list[list[_T]] = [[] for _ in contenders]
        for repeat in range(repeats or self.repeats):
            for step in range(len(contenders)):
                index = (repeat + step) % len(contenders)
                gc.collect()
                os.sync()
                results[index].append(contenders[index]())
        return results

    def compare(
        self,
        work: str,
        workload: Workload,
        unit: str,
        ours: Sequence[float],
        against: str,
        theirs: Sequence[float],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Reports a row, whose ratio is ours over theirs. A `unit` that ends in `/s` is charted."""
        row = {"work": work, "workload": workload.name, "unit": unit, "against": against}
        figures = {"ours": ours, "theirs": theirs, "at_least": at_least, "at_most": at_most}
        print(json.dumps(row | figures), flush=True)
