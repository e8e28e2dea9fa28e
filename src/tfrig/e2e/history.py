"""Remember which runs failed, for `--failed`."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from tfrig.core import files
from tfrig.core.errors import UsageError
from tfrig.core.results import Result
from tfrig.e2e.plan import Request, Run, runs
from tfrig.e2e.suite import Test
from tfrig.e2e.tags import Platform

Key = tuple[str, ...]  # a test's name and its variant; the name alone for a test that could not be read


def failed(request: Request, tests: Sequence[Test]) -> list[Run]:
    """Each in the variant that failed, whatever this request says."""
    by_name, again = {test.name: test for test in tests}, {}
    for name, *variant in sorted(_read(request.root)):
        if test := by_name.get(name):
            whole = test.problem or not variant
            own = runs(request, [test]) if whole else [Run(test, Platform(*variant[:4]), *variant[4:])]
            again.update({_key(run): run for run in own})
    if not again:
        raise UsageError("No failure of these tests is on record here.", "Run them without --failed.")
    return list(again.values())


def record(root: Path, done: Sequence[Run], results: Sequence[Result]) -> None:
    """A failure stays on record until that very run passes."""
    with files.locked(files.output_folder("e2e") / ".lock"):
        failures = _read(root) - {key for run in done for key in (_key(run), (run.test.name,))}
        failures |= {_key(run) for run, result in zip(done, results, strict=True) if result.outcome.bad}
        files.write_atomic(_file(root), json.dumps(sorted(failures)))


def _key(run: Run) -> Key:
    return (run.test.name,) if run.test.problem else (run.test.name, *run.variant)


def _read(root: Path) -> set[Key]:
    try:
        return set(map(tuple, json.loads(_file(root).read_bytes())))
    except (FileNotFoundError, ValueError, TypeError):
        return set()


def _file(root: Path) -> Path:
    return Path(".tfrig", "e2e", f"failed-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}.json")
