"""Build one tree: not at all, in part or from nothing, whichever gives what a clean build would."""

import errno
import glob
import json
import os
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfrig.core import console, files, process
from tfrig.core.process import Command
from tfrig.core.results import Outcome, Result
from tfrig.devices import elf
from tfrig.hexagon import copies, snapshot
from tfrig.hexagon.fingerprint import fingerprint
from tfrig.hexagon.recipe import Tree
from tfrig.hexagon.snapshot import Snapshot

_OBJECTS = (".o", ".obj", ".d")  # from the user's own builds, with other flags perhaps


@dataclass(frozen=True)
class Record:
    """The last build. It is blank while one runs, since a killed compiler can leave half a file."""

    fingerprint: dict[str, str] = field(default_factory=dict)
    sources: Snapshot = field(default_factory=dict)
    artifacts: list[Snapshot] | None = None  # None after a failure
    started: int = 0


class Build:
    def __init__(self, tree: Tree, work: Path, env: Mapping[str, str]) -> None:
        self.tree, self.env = tree, {**env, **tree.env}
        in_work = work / "records" / f"{files.file_name(tree.name)}.json"
        self._record_file = tree.folder / copies.MARK if tree.copy else in_work

    def commands(self, afresh: bool) -> list[Command]:
        tree = self.tree
        # A `make` above tfrig must not pass on -n, -i or -t. With -B, make builds all and deletes nothing.
        env = {"MAKEFLAGS": "-B" if afresh and not tree.copy and tree.clean is None else None, **self.env}
        steps = [*([tree.clean] if afresh and tree.clean else []), (*tree.command, *tree.speedups)]
        return [Command(argv, tree.folder, env) for argv in steps]

    def run(self, log: Path, rebuild: bool) -> Result:
        tree, last, started = self.tree, self._last(), time.time_ns()
        sources, originals = self._sources()
        now = Record(fingerprint(tree, originals, self.env), sources, None, started)
        reason = "--rebuild" if rebuild else self._reason_to_start_afresh(last, now)
        if not reason and tree.skip_unchanged and last.artifacts and sources == last.sources:
            console.note(f"{tree.name} is up to date")
            return self._passed(0.0, "")
        with console.step(f"Building {tree.name} ({reason or 'what changed'})"):
            self._save(Record())
            if tree.copy:
                self._copy(originals, sources, {} if reason else last.sources)
            before = self._artifacts()
            for command in self.commands(afresh=bool(reason)):
                with process.opened_log(log) as file:
                    file.write(os.fsencode(f"$ {command}\n"))
                if not (finished := process.run(command, log)).ok:
                    break
        seconds = (time.time_ns() - started) / 1e9
        if not finished.ok:
            if "No space left on device" in files.tail(log) or not shutil.disk_usage(log).free:
                raise OSError(
                    errno.ENOSPC, "No space left on device", str(tree.folder)
                )  # not the code's fault
            if finished.code > 0 and (tree.copy or not reason):  # all that is there fits the fingerprint
                self._save(now)
            lines = files.tail(log).splitlines()[-25:]
            return self._failed("\n".join([f"{command.argv[0]} {finished.problem}.", *lines]), seconds, log)
        if flaws := self._flaws(before if reason else None):
            return self._failed("\n".join(flaws), seconds, log)
        self._save(replace(now, artifacts=self._artifacts()))
        return self._passed(seconds, files.shown(log))

    def _reason_to_start_afresh(self, last: Record, now: Record) -> str:
        if not last.fingerprint:
            return "no earlier build is on record"
        for part, digest in now.fingerprint.items():
            if last.fingerprint.get(part) != digest:
                return f"{part} changed"
        if last.artifacts not in (None, self._artifacts()):
            return "its artifacts were changed"
        if gone := last.sources.keys() - now.sources.keys():
            return f"{min(gone)} is gone"
        if not self.tree.copy:  # make goes by dates, and here they are not ours to set
            for name, state in now.sources.items():
                if state != last.sources.get(name) and state[0] < last.started - 10**7:
                    return f"{name} changed, but has an old date"
        return ""

    def _sources(self) -> tuple[Snapshot, dict[str, str]]:
        """The state of each file in the tree, and where its original is."""
        tree, states, originals = self.tree, {}, {}
        built = {os.path.normpath(artifact.path) for artifact in tree.artifacts}
        for top, into in [(copy.source, copy.into) for copy in tree.copy] or [(tree.folder, "")]:
            if not top.exists():
                raise OSError(errno.ENOENT, f"The tree {tree.name} lacks a source", str(top))
            own = "/" + glob.escape(os.path.relpath(tree.folder, top))
            for relative, state in snapshot.take(top, [*tree.ignore, own]).items():
                name = os.path.normpath(os.path.join(into, relative or top.name))
                if name not in built and not relative.endswith(_OBJECTS):
                    states[name], originals[name] = state, f"{top}/{relative}" if relative else str(top)
        return states, originals

    def _copy(self, originals: dict[str, str], sources: Snapshot, copied: Snapshot) -> None:
        if not copied:
            copies.empty(self.tree.folder)
        for name, original in originals.items():
            copy = self.tree.folder / name
            if not copied:  # with their dates, so that generated files stay newer than their sources
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(original, copy)
                copy.chmod(copy.stat().st_mode | 0o200)
            elif sources[name] != copied.get(name) or not copy.exists():
                copies.update(Path(original), copy)

    def _artifacts(self) -> list[Snapshot]:
        return [snapshot.take(self.tree.folder / artifact.path) for artifact in self.tree.artifacts]

    def _flaws(self, stale: list[Snapshot] | None) -> list[str]:
        flaws = []
        for number, (artifact, state) in enumerate(zip(self.tree.artifacts, self._artifacts(), strict=True)):
            path = self.tree.folder / artifact.path
            if not path.is_file():
                flaws.append(f"The build succeeded, but did not make {files.shown(path)}.")
            elif stale and state == stale[number]:
                flaws.append(
                    f"{files.shown(path)} is from an earlier build. Give the tree a `clean` command."
                )
            elif artifact.machine and (flaw := elf.mismatch(path, artifact.machine)):
                flaws.append(f"{files.shown(path)} {flaw}.")
        return flaws

    def _passed(self, seconds: float, log: str) -> Result:
        for artifact in self.tree.artifacts:
            if artifact.to:
                copies.update(self.tree.folder / artifact.path, artifact.to)
        made = [files.shown(one.to or self.tree.folder / one.path) for one in self.tree.artifacts]
        return Result("build", self.tree.name, Outcome.PASSED, seconds, log=log, details={"artifacts": made})

    def _failed(self, message: str, seconds: float, log: Path) -> Result:
        return Result("build", self.tree.name, Outcome.FAILED, seconds, message, files.shown(log))

    def _last(self) -> Record:
        try:
            return Record(**json.loads(self._record_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return Record()

    def _save(self, record: Record) -> None:
        files.write_atomic(self._record_file, json.dumps(vars(record)))
