"""One store for each user: folders keyed by what they are built from, and shared by every checkout."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrig.core import console, files

STAMP = "tfrig-stamp.json"  # written last, removed first: without it a folder counts as absent
_in_use: dict[Path, ExitStack] = {}


def root() -> Path:
    return files.cache_folder() / "store"


def downloads() -> Path:
    """The caches of uv and rattler: beside the store, so that they can hard-link into it."""
    return files.cache_folder() / "downloads"


def downloading() -> AbstractContextManager[None]:
    """Keeps `remove` away from the downloads."""
    return files.locked(_lock(downloads(), "use"), shared=True)


@dataclass(frozen=True)
class Entry:
    name: str
    inputs: Mapping[str, Any]  # as JSON; all that decides the content
    title: str = ""  # for the progress line, where entries of one name are not each other's successors

    @property
    def path(self) -> Path:
        key = hashlib.sha256(json.dumps(self.inputs, sort_keys=True).encode()).hexdigest()
        return root() / f"{files.file_name(self.name)}-{key[:12]}"

    @property
    def built(self) -> bool:
        return (self.path / STAMP).exists()

    def ensure(self, build: Callable[[Path], object], check: Callable[[], str] = str) -> Path:
        """Return the folder, whole, and keep `clean` away from it until the process ends.

        `build` fills an empty folder. `check` may name a further reason to build again.
        """
        path = self.path
        if path in _in_use:
            return path
        with ExitStack() as use:
            use.enter_context(files.locked(_lock(path, "use"), shared=True))
            with files.locked(_lock(path, "build")):
                if path in _in_use:  # another thread was first
                    return path
                if not self.built:
                    self._build(build, self._change())
                elif damage := _damage(path) or check():
                    self._build(build, damage)
                _in_use[path] = use.pop_all()
        return path

    def _build(self, build: Callable[[Path], object], reason: str) -> None:
        path = self.path
        with console.step(
            f"Rebuilding {self.name} ({reason})" if reason else self.title or f"Building {self.name}"
        ):
            _delete(path)
            try:
                path.mkdir()
                build(path)
                stamp = {"name": self.name, "inputs": self.inputs, "folders": _census(path)}
                files.write_atomic(path / STAMP, json.dumps(stamp))
            except BaseException:
                _delete(path)
                raise

    def _change(self) -> str:
        """Why an entry that has been here before is built again."""
        if self.path.exists():
            return "it was left incomplete"
        older = [path for path in folders() if name_of(path) == files.file_name(self.name) and stamp(path)]
        if not older or self.title:
            return ""
        before = _facts(stamp(max(older, key=os.path.getmtime))["inputs"])
        now = _facts(json.loads(json.dumps(self.inputs)))
        changes = [*(f"+{fact}" for fact in sorted(now - before)), *(f"-{x}" for x in sorted(before - now))]
        return f"its pins changed: {' '.join(changes[:6])}{' ...' if len(changes) > 6 else ''}"


def folders() -> list[Path]:
    """All that tfrig made here, unfinished builds too. Its lock files tell them from anyone else's."""
    return sorted(path for path in root().glob("*") if _lock(path, "use").exists())


def name_of(path: Path) -> str:
    return path.name.rpartition("-")[0]


def stamp(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((path / STAMP).read_bytes()))
    except (OSError, ValueError):
        return {}


def drop(path: Path) -> None:
    """This process is done with an entry: delete it, unless another is using it."""
    _in_use.pop(path, ExitStack()).close()
    remove(path)


def remove(path: Path) -> bool:
    """Delete an entry, or the downloads, unless a job is using it."""
    with suppress(BlockingIOError), files.locked(_lock(path, "use"), wait=False):
        _delete(path)
        return True
    return False


def _lock(path: Path, purpose: str) -> Path:
    return root() / ".locks" / f"{path.name}.{purpose}"


def _delete(path: Path) -> None:
    (path / STAMP).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def _count(folder: str) -> int:
    names = os.listdir(folder)
    return len(names) - ("__pycache__" in names) - (STAMP in names)


def _census(path: Path) -> dict[str, int]:
    """How many things each folder holds: quick to verify, and upset by any deletion or installation."""
    return {
        folder.removeprefix(str(path)): _count(folder)
        for folder, _, _ in os.walk(path)
        if not folder.endswith("__pycache__")
    }


def _damage(path: Path) -> str:
    top = str(path)
    for folder, expected in stamp(path).get("folders", {"": None}).items():
        with suppress(OSError):
            if _count(top + folder) == expected:
                continue
        return f"files were removed or added in .{folder}"
    return ""


def _facts(inputs: dict[str, Any]) -> set[str]:
    return {
        str(fact)
        for key, value in inputs.items()
        for fact in (value if isinstance(value, list) else [f"{key}={value}"])
    }
