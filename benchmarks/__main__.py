"""`scripts/run python -m benchmarks [NAME]...`: run every `bench_NAME.py`, or those named.

Each has a function `rows(folder)` that works in an empty folder and yields `harness.Row`s.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"Unknown benchmark {unknown.pop()}. Choose from: {', '.join(known)}")

print("| case | tfrig | peer | ratio | goal | note |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or known:
    with tempfile.TemporaryDirectory(prefix="tfrig-bench-") as folder:
        benchmark = importlib.import_module(f"benchmarks.bench_{name}")
        os.chdir(folder)
        for row in benchmark.rows(Path(folder)):
            print(row, flush=True)
        os.chdir("/")
