"""Tell quickly what changed among many files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from stat import S_ISDIR, S_ISREG

# By path: the time of the last write, the size, and the time of the last change, which no tool can set back.
Snapshot = dict[str, list[int]]
_NEVER_SOURCES = (".git", ".tfrig*", ".venv", ".nox", "__pycache__", "*.pyc")


def take(top: Path, ignore: Iterable[str] = ()) -> Snapshot:
    """The files in a folder by relative path, or a single file as "".

    A pattern is for a path from `top` where it has a slash, and else for a name at any depth.
    """
    patterns = (pattern.rstrip("/") for pattern in (*_NEVER_SOURCES, *ignore))
    anchored = ("/" + pattern.lstrip("/") if "/" in pattern else pattern for pattern in patterns)
    ignored = re.compile("|".join(map(fnmatch.translate, anchored)))

    def walk(path: str, relative: str, above: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, list[int]]]:
        try:
            stat = os.stat(path)
        except OSError:  # absent, or a broken link
            return
        if S_ISREG(stat.st_mode):
            yield relative, [stat.st_mtime_ns, stat.st_size, stat.st_ctime_ns]
        elif S_ISDIR(stat.st_mode) and (identity := (stat.st_dev, stat.st_ino)) not in above:
            for name in sorted(os.listdir(path)):
                inner = f"{relative}/{name}" if relative else name
                if not (ignored.match(name) or ignored.match(f"/{inner}")):
                    yield from walk(f"{path}/{name}", inner, (*above, identity))

    return dict(walk(str(top), "", ()))
