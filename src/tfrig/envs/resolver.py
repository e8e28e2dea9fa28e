"""Fit the user's requirements to a release's pins."""

import re
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.version import Version

from tfrig.core.errors import SetupError
from tfrig.envs import uv

# Each of these names means the TensorFlow that is already there.
TENSORFLOWS = (
    *("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-macos", "tensorflow-intel"),
    *("tensorflow-aarch64", "tensorflow-cpu-aws", "tensorflow-rocm", "intel-tensorflow"),
    *("tf-nightly", "tf-nightly-cpu", "tf-nightly-gpu"),
)
USER = "your-requirements"

Pins = dict[str, str]  # a package's name, and its line


def by_name(lines: Iterable[str]) -> Pins:
    return {re.split(r"[^\w.-]", line)[0]: line for line in lines if not line.startswith("-")}


def version_of(pin: str) -> str:
    return pin.partition("==")[2] or pin.partition(" @ ")[2]


@dataclass
class Resolver:
    python: Path
    pins: Pins
    named: Sequence[str]
    direct: Sequence[str]  # lines that only a requirements file can hold
    constraints: Sequence[str]
    as_of: date | None

    def resolve(self) -> Pins:
        """All that the user's requirements need, and every pin that had to give way."""
        try:
            # On an old Python the newest version often has no wheel, and takes an hour to fail to compile.
            return self._attempt(flags=["--no-build"])
        except SetupError:
            pass
        loosened: set[str] = set()
        while True:
            try:
                solution = self._attempt(loosened)
                return self._least_change(loosened, solution) if loosened else solution
            except uv.Unresolvable as conflict:
                said = conflict.problem
                blamed = {
                    name for name, pin in self.pins.items() if re.search(rf"(?<![\w-]){re.escape(pin)}", said)
                }
                if not (blamed := blamed - loosened - set(TENSORFLOWS)):
                    raise
                loosened |= blamed

    def _least_change(self, loosened: set[str], solution: Pins) -> Pins:
        """Hold each pin that can hold after all; raise the others only as far as they must go."""
        for name in sorted(loosened) if len(loosened) > 1 else ():
            try:
                solution, loosened = self._attempt(loosened - {name}), loosened - {name}
            except SetupError:
                continue
        old = {name: version_of(self.pins[name]) for name in loosened if "==" in solution.get(name, "")}
        floors = [
            f"{name}>={version}"
            for name, version in old.items()
            if Version(version_of(solution[name])) > Version(version)
        ]
        if not floors:
            return solution
        wheels = [f"--only-binary={floor.partition('>')[0]}" for floor in floors]
        try:
            return self._attempt(loosened, floors, ["--resolution=lowest-direct", *wheels])
        except SetupError:
            return self._attempt(loosened, floors, ["--resolution=lowest-direct"])

    def _attempt(
        self, loosened: set[str] | None = None, floors: Sequence[str] = (), flags: Sequence[str] = ()
    ) -> Pins:
        """With all pins held, TensorFlow's own needs are met. Once one is loosened, they have a say."""
        real = next(name for name in self.pins if name in TENSORFLOWS)
        version = version_of(self.pins[real])
        held = [pin for name, pin in self.pins.items() if name not in (loosened or ()) and name != real]
        with tempfile.TemporaryDirectory(prefix="tfrig-") as temporary:
            folder = Path(temporary)
            stand_ins = [
                _stub(folder, name, version) for name in TENSORFLOWS if not (loosened and name == real)
            ]
            user = _stub(folder, USER, "0", self.named)
            wanted = [user, *self.direct, *floors, *([self.pins[real], *held] if loosened else [])]
            (folder / "wanted.txt").write_text("\n".join(wanted))
            (folder / "held.txt").write_text("\n".join([*held, *stand_ins, *self.constraints]))
            arguments = [f"{folder}/wanted.txt", f"--constraints={folder}/held.txt", *flags]
            # What is pinned already is exempt from the date.
            command = uv.compile_command(
                self.python, *arguments, as_of=self.as_of, undated=by_name([self.pins[real], *held])
            )
            try:
                solution = by_name(
                    uv.lines(uv.run(command, f"add your requirements to TensorFlow {version}"))
                )
            except SetupError as error:
                raise type(error)(_plainly(error.problem), error.remedy) from None
        return {name: pin for name, pin in solution.items() if name != USER and name not in TENSORFLOWS}


def _stub(folder: Path, name: str, version: str, needs: Sequence[str] = ()) -> str:
    """An empty wheel that exists only for the resolver; returns its requirement."""
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        lines = [*fields, *(f"Requires-Dist: {need}" for need in needs)]
        wheel.writestr(f"{stem}.dist-info/METADATA", "".join(f"{line}\n" for line in lines))
    return f"{name} @ {path.as_uri()}"


def _plainly(problem: str) -> str:
    """uv's explanation, without the scaffolding."""
    problem = re.sub(rf"\s+And because only {USER}==0 is available.*", "", problem, flags=re.DOTALL)
    problem = re.sub(r"error: No solution found.*\s+cause: ", "", problem)
    return re.sub(
        rf"{USER}(==0)?", "your requirements", re.sub(rf"{USER}(==0)? depends on", "you require", problem)
    )
