"""Folders of tfrig's own, in which copies of the user's sources are built."""

import os
import shutil
from pathlib import Path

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
