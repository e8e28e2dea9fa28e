"""The catalog of TensorFlow releases, and what a RELEASES argument selects from it."""

import functools
import json
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tfrig.core.errors import SetupError, UsageError
from tfrig.envs.gates import DATA, gates

DEFAULT = "1.15,2.2,2.7,latest"
PINNED_PLATFORM = ("Linux", "x86_64")
_WHOLE_MINORS = re.compile(r"all|v?\d+\.\d+(\.\*)?")
_FORMS = "Give 2.7, 2.7.1, latest, all, a comma list, or a range like '>=2.4,<2.8'; see `tfrig releases`."


@dataclass(frozen=True, order=True)
class Release:
    version: Version
    day: date

    def __str__(self) -> str:
        return str(self.version)

    @property
    def minor(self) -> tuple[int, int]:
        return self.version.major, self.version.minor


def package(version: Version, gpu: bool = False) -> str:
    if (platform.system(), platform.machine()) != PINNED_PLATFORM:
        return "tensorflow"  # the only name that other platforms have
    if version.is_prerelease:
        return "tensorflow"  # the only name whose release candidates stay published
    return str(gates(version)["gpu_package" if gpu else "cpu_package"])


@functools.cache
def catalog() -> tuple[Release, ...]:
    """Every final release, oldest first."""
    days = json.loads((DATA / "releases.json").read_text())
    return tuple(sorted(Release(Version(version), date.fromisoformat(day)) for version, day in days.items()))


def newest_patches(releases: Iterable[Release]) -> list[Release]:
    return list({release.minor: release for release in sorted(releases)}.values())


def select(text: str) -> list[Release]:
    """Oldest first, each once."""
    names, bounds = _parts(text)
    chosen = {release for name in names for release in _named(name)}
    return sorted(chosen.union(_in_range(bounds) if bounds else ()))


def select_one(text: str) -> Release:
    chosen = select(text)
    if len(chosen) > 1:
        raise UsageError(f"{text!r} names {len(chosen)} releases.", "Give one, such as 2.7 or 2.7.1.")
    return chosen[0]


def covers(text: str, version: Version) -> bool:
    """Whether RELEASES speaks of this version. Here 2.7 and ranges stand for every patch."""
    names, bounds = _parts(text)
    return (bool(bounds) and version.base_version in _specifier(bounds)) or any(
        version == named.version or (version.release[:2] == named.minor and _WHOLE_MINORS.fullmatch(name))
        for name in names
        for named in _named(name)
    )


def _parts(text: str) -> tuple[list[str], str]:
    """The names in a comma list, and the one range that its other parts form."""
    parts = [part.strip().lower() for part in text.split(",") if part.strip()]
    if not parts:
        raise UsageError("No release is named.", _FORMS)
    names = [part for part in parts if part[0] not in "<>=!~"]
    return names, ",".join(part for part in parts if part not in names)


def _specifier(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        raise UsageError(f"{text!r} is not a range of releases.", _FORMS) from None


def _in_range(text: str) -> list[Release]:
    specifier = _specifier(text)
    if chosen := newest_patches(release for release in catalog() if release.version in specifier):
        return chosen
    raise UsageError(
        f"No release is in the range {text!r}.", f"They run from {catalog()[0]} to {catalog()[-1]}."
    )


@functools.cache
def _named(text: str) -> list[Release]:
    if text in ("all", "latest"):
        return newest_patches(catalog()) if text == "all" else [catalog()[-1]]
    try:
        version = Version(Version(text.removesuffix(".*")).public)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a release.", _FORMS) from None
    specifier = SpecifierSet(f"=={version}.*" if _WHOLE_MINORS.fullmatch(text) else f"=={version}")
    if len(version.release) > 1:
        if known := [release for release in catalog() if release.version in specifier]:
            return known[-1:]
        if found := _from_index(version, specifier):
            return [found]
    same_minor = [release for release in catalog() if release.minor == (version.major, version.minor)]
    nearby = same_minor or newest_patches(catalog())
    split = sum(release.version < version for release in nearby)
    nearest = ", ".join(map(str, nearby[max(0, split - 2) : split + 2]))
    raise UsageError(f"There is no TensorFlow release {text}.", f"The nearest are {nearest}.")


def _from_index(version: Version, specifier: SpecifierSet) -> Release | None:
    from tfrig.envs import index

    if version.major < 1:
        return None
    try:
        found = index.newest(f"{package(version)}{specifier}", gates(version)["python"])
    except SetupError:
        if version.is_prerelease or version > catalog()[-1].version:
            raise
        return None  # the catalog would have had it
    return Release(*found) if found else None
