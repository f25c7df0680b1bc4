"""Measures the package against the frameworks' own stores. `cargo xtask bench-python` runs this,
and makes a table and a chart of the lines of JSON that it prints."""

import argparse
import importlib
import tempfile
from pathlib import Path

from frame import Bench, Workload

PARTS = ["graphs", "sessions", "native", "growth"]
"""The modules beside this one that have a `run(bench)`."""
PARTS_ON_A_SERVER = ["service", "postgres"]
"""Those that need `cargo xtask postgres run`."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="cargo xtask bench-python --")
    add = parser.add_argument
    add("transcripts", nargs="*", type=Path, help="from which to draw messages of real sizes")
    add("--dir", type=Path, required=True, help="a directory on the disk to measure; it needs 4 GB")
    add("--repeats", type=int, default=3, help="how often the longest measurements are made")
    add("--turns", type=int, nargs="+", default=[20, 200, 500])
    add("--only", choices=PARTS + PARTS_ON_A_SERVER, nargs="+", default=PARTS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as scratch:
        workloads = [Workload.of_3_kb()]
        if args.transcripts:
            workloads.append(Workload.of_transcripts(args.transcripts, Path(scratch, "imported")))
        bench = Bench(Path(scratch), args.repeats, sorted(args.turns), workloads)
        for part in args.only:
            importlib.import_module(part).run(bench)


if __name__ == "__main__":
    main()
