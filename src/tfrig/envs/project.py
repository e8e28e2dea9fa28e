"""The user's project: built from a copy, and imported straight from its sources where that is the same."""

import functools
import hashlib
import os
import re
import shutil
import sys
import tempfile
import threading
import zipfile
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from tfrig.core import files
from tfrig.core.errors import SetupError, UsageError
from tfrig.core.process import Command, capture
from tfrig.envs import interpreters, store, uv

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_METADATA_FILES = (*BUILD_FILES, "*requirements*.txt", "requirements*/*", "VERSION*", "version.txt")
_NEVER_SOURCES = (".*", "__pycache__", "*.egg-info", "node_modules")


@dataclass(frozen=True)
class Built:
    wheel: Path
    extras: str
    sources: Path | None = None  # where its packages live; the wheel then holds only metadata

    @property
    def requirement(self) -> str:
        return f"{self.wheel.name.partition('-')[0]}{self.extras} @ {self.wheel.as_uri()}"


@dataclass
class Project:
    """As it is now; make another after an edit."""

    folder: Path
    extras: str = ""  # like "[test]"
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.folder = self.folder.resolve()
        if not any((self.folder / name).is_file() for name in BUILD_FILES):
            remedy = "Name the folder that has one. Loose scripts need only --with or --requirements."
            raise UsageError(f"There is no {' or '.join(BUILD_FILES)} in {self.folder}.", remedy)

    def build(self, python_version: str) -> Built:
        """Pure Python is built once for all releases, with a Python that today's build tools support."""
        with self._lock:
            survey = self._survey
        if survey and (sources := self._root_of((survey / "contents.txt").read_text().splitlines())):
            return Built(next((survey / "metadata").glob("*.whl")), self.extras, sources)
        pure = survey and any((survey / "metadata").glob("*-none-any.whl"))
        python = interpreters.CURRENT if pure else python_version
        name = f"project-{self.folder.name}-py{python}"
        entry = store.Entry(
            name, {"sources": self._digest(self._files)}, f"Building the project {self.folder}"
        )
        path = entry.ensure(lambda path: self._build_wheel(path, interpreters.find(python)))
        return Built(next(path.glob("*.whl")), self.extras)

    @functools.cached_property
    def _survey(self) -> Path | None:
        """Its metadata and the list of what it installs; None if our own Python cannot build it."""

        def build(path: Path) -> None:
            wheel = self._build_wheel(path, Path(sys.executable))
            (path / "metadata").mkdir()
            (path / "contents.txt").write_text("\n".join(_split(wheel, path / "metadata" / wheel.name)))
            wheel.unlink()

        digest = self._digest(self._metadata_files())
        try:
            return store.Entry("project", {"metadata": digest}, f"Reading the project {self.folder}").ensure(
                build
            )
        except SetupError:
            return None

    def _metadata_files(self) -> list[str]:
        """The usual ones, and those that a build file names, as it may read its dependencies there."""
        patterns = set(_METADATA_FILES)
        for path in (path for name in BUILD_FILES for path in self.folder.glob(name)):
            # These are edited all the time, and say nothing about dependencies.
            idle = (".md", ".rst", "__init__.py" if path.name == "setup.py" else ".py")
            named = re.findall(r"\b\w[\w./-]{0,200}\.\w{1,8}\b", files.tail(path, files.MIB))
            patterns |= {top + name for name in named if not name.endswith(idle) for top in ("", "*/")}
        found = (path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file())
        return sorted({str(path.relative_to(self.folder)) for path in found})

    def _root_of(self, contents: list[str]) -> Path | None:
        """The folder of which the wheel is a plain copy, if there is one."""
        if not contents or any(name.endswith((".so", ".pth")) for name in contents):
            return None
        roots = [self.folder, self.folder / "src", *sorted(self.folder.glob("[!.]*/"))]
        copies = (root for root in roots if root.name != "build" or root == self.folder)
        return next(
            (root for root in copies if all(os.path.exists(f"{root}/{name}") for name in contents)), None
        )

    @functools.cached_property
    def _files(self) -> list[str]:
        if shutil.which("git"):
            listed = capture(Command(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=self.folder))
            names = listed.stdout.split("\0")
            if listed.ok and set(names) & set(BUILD_FILES):
                return sorted(file for name in filter(None, names) for file in self._below(name))
        return sorted(self._below(""))

    def _below(self, name: str) -> list[str]:
        path = self.folder / name
        if not path.is_dir():
            return [name] if path.is_file() and not {"__pycache__", ".tfrig"} & set(Path(name).parts) else []
        if (path / "pyvenv.cfg").exists() or (name and path.is_symlink()) or name == "build":
            return []
        children = [
            child for child in os.listdir(path) if not any(fnmatch(child, no) for no in _NEVER_SOURCES)
        ]
        return [file for child in children for file in self._below(os.path.join(name, child))]

    def _digest(self, names: list[str]) -> str:
        listing = repr([(name, files.sha256(self.folder / name)) for name in names])
        return hashlib.sha256(ascii(listing).encode()).hexdigest()

    def _build_wheel(self, into: Path, python: Path) -> Path:
        """From a copy, as setuptools litters the tree and trusts the litter next time."""
        with tempfile.TemporaryDirectory(prefix="tfrig-") as temporary:
            copy = Path(temporary, self.folder.name)
            for name in self._files:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.folder / name, copy / name)
            if (self.folder / ".git").exists():  # for a version that comes from tags
                (copy / ".git").symlink_to(self.folder / ".git")
            build = uv.command("build", "--wheel", "--python", python, "--out-dir", into, copy)
            uv.run(build, f"build the project {self.folder}")
        return next(into.glob("*.whl"))


def _split(wheel: Path, metadata: Path) -> list[str]:
    """Copy a wheel without its importable files, and return their names."""
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(metadata, "w") as stripped:
        names = [name for name in whole.namelist() if not name.endswith("/")]
        kept = [name for name in names if name.partition("/")[0].endswith((".dist-info", ".data"))]
        for name in kept:
            content = whole.read(name)
            if name.endswith(".dist-info/RECORD"):
                content = b"".join(
                    line for line in content.splitlines(True) if line.decode().split(",")[0] in kept
                )
            stripped.writestr(whole.getinfo(name), content)
    # Scripts and data files are copies, which would go stale.
    return [name for name in names if ".dist-info/" not in name]
