"""The Python that has a given LiteRT or TensorFlow: tfrig's own, one in the store, or one under qemu."""

import platform
import sys
from typing import Protocol

from packaging.version import InvalidVersion, Version

from tfrig.core.errors import SetupError, UsageError
from tfrig.core.process import Command

LITERT = "ai-edge-litert"
LITERT_PYTHON = "3.11"  # every version has a wheel for it
_NUMPY_2_SINCE = Version("1.1")  # older versions need NumPy 1, and do not say so


class Python(Protocol):
    def plan(self) -> list[str]: ...

    def ensure(self) -> None: ...

    def command(self) -> Command: ...


def litert(version: str, arm64: bool) -> Python:
    """Without a version, the one that tfrig has."""
    emulated = _emulated(arm64)
    if not version and not emulated:
        return _Own()
    import importlib.metadata

    own = Version(importlib.metadata.version(LITERT))
    try:
        wanted = Version(version or str(own))
    except InvalidVersion:
        raise UsageError(f"{version!r} is not a version of LiteRT.", f"Give one such as {own}.") from None
    if wanted == own and not emulated:
        return _Own()
    pin = f"{LITERT}=={wanted}{'.*' if len(wanted.release) < 3 and not wanted.is_prerelease else ''}"
    requirements = (pin, *(["numpy<2"] if wanted < _NUMPY_2_SINCE else []))

    from tfrig.models.runtimes.stored import Dated, Emulated

    return (Emulated if emulated else Dated)(f"litert-{wanted}", LITERT_PYTHON, requirements)


def tensorflow(text: str, arm64: bool) -> Python:
    from tfrig.envs import releases
    from tfrig.envs.tensorflow import environment
    from tfrig.models.runtimes.stored import Emulated, Stored

    release = releases.select_one(text)
    stored = environment(release)
    if _emulated(arm64):
        return Emulated(stored.name, stored.python_version, (f"tensorflow=={release}",))
    return Stored(stored)


class _Own:
    def plan(self) -> list[str]:
        return []

    def ensure(self) -> None:
        pass

    def command(self) -> Command:
        return Command([sys.executable])


def _emulated(arm64: bool) -> bool:
    if not arm64 or platform.machine() in ("aarch64", "arm64"):
        return False
    if sys.platform != "linux":
        raise SetupError("Only Linux can emulate :arm64.", "Use Linux, or an arm64 machine.")
    return True
