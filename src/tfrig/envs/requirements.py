"""What a user adds to TensorFlow, as pip would read it from arguments and files."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename

from tfrig.core import files
from tfrig.core.errors import UsageError
from tfrig.envs.project import Project

DEEPEST = 20
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index", "--pre")


@dataclass
class Requirements:
    named: list[str] = field(default_factory=list)  # PEP 508
    addresses: list[str] = field(default_factory=list)  # URLs that name no package
    projects: list[Project] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # which indexes to use
    digests: dict[Path, str] = field(default_factory=dict)  # of each file that was read or named

    @classmethod
    def of(cls, with_: Iterable[str], requirement_files: Iterable[Path], project: Path | None) -> Self:
        """From the flags --with, --requirements and --project."""
        wanted = cls()
        for text in with_:
            wanted.add(text, "--with")
        for file in requirement_files:
            wanted.read(file)
        if project:
            folder, extras = _split_extras(str(project))
            wanted.projects.append(Project(Path(folder), extras))
        return wanted

    def __bool__(self) -> bool:
        return bool(self.named or self.addresses or self.projects)

    def add(self, text: str, where: str, folder: Path = Path()) -> None:
        """One requirement, URL, archive or project folder."""
        place, extras = _split_extras(_as_path(text))
        path = (folder / os.path.expanduser(place)).absolute()
        local = place.startswith((".", "/", "~")) or (
            bool(re.search(r"/|\.(whl|zip|gz)$", place)) and os.path.exists(path)
        )
        if local and path.is_file():
            self.digests[path] = files.sha256(path)
            if path.suffix == ".whl":
                self.named.append(f"{_wheel_name(path)}{extras} @ {path.as_uri()}")
            else:
                self.addresses.append(path.as_uri())
        elif local:
            self.projects.append(Project(path, extras))
        elif re.match(r"[\w+]+://", text):
            self.addresses.append(text)
        else:
            self.named.append(_valid(text, where))

    def read(self, file: Path, constraints: bool = False, depth: int = 0) -> None:
        if depth > DEEPEST:
            raise UsageError(
                f"{file} includes itself, or files nest over {DEEPEST} deep.", "Remove an -r line."
            )
        text = files.read_text(file, "requirements file", limit=4 * files.MIB)
        self.digests[file.absolute()] = ""  # its lines count, not its spelling
        line, first = "", 1
        for number, part in enumerate([*text.splitlines(), ""], 1):
            line += re.sub(r"(^|\s)#.*", "", part).rstrip()
            if line.endswith("\\"):
                line = line[:-1]
                continue
            line = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), line)
            if line := re.sub(r"\s--hash[= ]\S+", "", line).strip():
                self._take(line, file, f"{file}, line {first}", constraints, depth)
            line, first = "", number + 1

    def _take(self, line: str, file: Path, where: str, constraints: bool, depth: int) -> None:
        option = re.fullmatch(r"(--[\w-]+|-\w)[=\s]*(.*)", line)
        name, value = (option[1], option[2].strip("\"'")) if option else ("", line)
        if name in ("-r", "--requirement", "-c", "--constraint"):
            self.read(file.parent / value, constraints or name in ("-c", "--constraint"), depth + 1)
        elif name in _INDEX_OPTIONS:
            nearby = name in ("-f", "--find-links") and os.path.exists(file.parent / value)
            self.options.append(
                shlex.join([name, (file.parent / value).absolute().as_uri()]) if nearby else line
            )
        elif name in ("--prefer-binary", "--only-binary", "--require-hashes", "--trusted-host"):
            return  # wheels come first anyway, and hashes belong to one Python version
        elif name not in ("", "-e", "--editable"):
            raise UsageError(f"{where}: tfrig does not take the option {name}.", "Remove that line.")
        elif constraints:
            self.constraints.append(_valid(value, where))
        else:
            self.add(value, where)  # like pip: paths start from the working folder


def _as_path(text: str) -> str:
    """A file URL, also in `name[extras] @ URL` as `pip freeze` prints it, is a path whose edits count."""
    url = re.fullmatch(r"(?:[\w.-]+\s*(\[.*\])?\s*@\s*)?file:(?://)?([^;#]+)(?:#(\S*))?", text)
    if not url:
        return text
    place, below = unquote(url[2]), parse_qs(url[3] or "").get("subdirectory", [])
    if below and not os.path.isdir(place):  # only uv can look into an archive
        return text
    return os.path.join(place, *below) + (url[1] or "")


def _split_extras(text: str) -> tuple[str, str]:
    place, bracket, extras = text.rpartition("[")
    if not (bracket and text.endswith("]")) or os.path.exists(text):
        return text, ""
    return place or ".", bracket + extras


def _wheel_name(path: Path) -> str:
    try:
        return parse_wheel_filename(path.name)[0]
    except ValueError as error:
        raise UsageError(f"{error}.", "Keep the name that the wheel was built with.") from None


def _valid(text: str, where: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement as error:
        problem = f"{where}: {text!r} is not a requirement. {str(error).splitlines()[0]}."
        raise UsageError(problem, "Write one like pytest or 'pandas>=1.1'.") from None
