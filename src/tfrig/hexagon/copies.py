"""Folders of tfrig's own, in which copies of the user's sources are built."""

import filecmp
import os
import shutil
from pathlib import Path

from tfrig.core import files
from tfrig.core.errors import UsageError

MARK = ".tfrig-tree.json"  # the record of the last build, and the proof that tfrig made the folder


def check_own(folder: Path, work: Path) -> None:
    if work in folder.parents or not os.path.lexists(folder):
        return
    names = os.listdir(folder) if folder.is_dir() else [folder.name]
    if MARK not in names and any(not name.startswith(".tfrig-draft") for name in names):
        raise UsageError(f"{folder} is in the way, and tfrig did not make it.", "Move it elsewhere.")


def empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != MARK:
            path.unlink()


def update(source: Path, copy: Path) -> None:
    """A copy that is right stays untouched, so that make leaves it be. A new one is dated now."""
    filecmp.clear_cache()  # it goes by size and time
    if not (copy.is_file() and filecmp.cmp(source, copy, shallow=False)):
        with files.atomic(copy) as draft:
            shutil.copyfile(source, draft)
    if os.access(source, os.X_OK) and not os.access(copy, os.X_OK):
        copy.chmod(0o755)
