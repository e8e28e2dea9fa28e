"""Where tfrig keeps things, and how it reads and writes them."""

import fcntl
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfrig.core import console, interrupt
from tfrig.core.errors import UsageError

MIB = 2**20


def cache_folder() -> Path:
    if moved := os.environ.get("TFRIG_CACHE_DIR"):
        return Path(moved).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("tfrig")


def output_folder(*parts: str) -> Path:
    """A folder under `.tfrig/`, which git ignores."""
    root = Path(".tfrig").absolute()
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    if not (root / ".gitignore").exists():
        write_atomic(root / ".gitignore", "*\n")
    return folder


def run_folder(job: str) -> Path:
    """A new folder for one run's logs, so that runs at the same time never share a file."""
    folder = output_folder(job) / f"{time.strftime('%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    try:
        folder.mkdir()
    except FileExistsError:
        return run_folder(job)
    return folder


def shown(path: Path) -> str:
    """A path as users like to read it: relative where it is inside the working folder."""
    return str(path).removeprefix(os.getcwd() + os.sep)


def file_name(text: str) -> str:
    return re.sub(r"[^\w.+@-]+", "_", text)[:120]


def read_text(path: Path, what: str, limit: int = 16 * MIB) -> str:
    """A user's UTF-8 text file, without BOM or CRs. `what` names its role in errors."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"The {what} {path} is not UTF-8 text.", "Save it as UTF-8.")
    if len(text) > limit:
        raise UsageError(
            f"The {what} {path} is over the limit of {limit // MIB} MiB.", "Is it the right file?"
        )
    return text


def tail(path: Path, size: int = 64 * 1024) -> str:
    """The end of a log."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read().decode(errors="replace")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write; it becomes `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # /dev/stdout, or a pipe
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tfrig-draft-") as folder:
        draft = Path(folder, path.name)
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def write_atomic(path: Path, content: str | bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with the process. Without `wait`, a busy lock raises BlockingIOError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)  # read-only is enough, also for flock
    try:
        tries = 0
        while True:
            try:
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not wait:
                    raise
            if (tries := tries + 1) == 40:
                console.note(f"Waiting for another job, which holds {path.name}")
            interrupt.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
