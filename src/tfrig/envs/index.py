"""Ask the user's package index, through uv, what exists and when it was published."""

import tomllib
from datetime import date, timedelta
from typing import NamedTuple

from packaging.version import Version

from tfrig.core.errors import SetupError
from tfrig.envs import uv

# Companion packages often follow a release by a day or two.
SETTLING = timedelta(days=3)


class Published(NamedTuple):
    version: Version
    day: date


def newest(requirement: str, python: str) -> Published | None:
    """The newest match that has a wheel for this Python version, on this platform."""
    flags = "--no-deps", "--no-build", "--format=pylock.toml", f"--python-version={python}"
    try:
        lock = uv.run(uv.command("pip", "compile", "-", *flags), f"look up {requirement}", stdin=requirement)
    except uv.Unresolvable:
        return None
    [package] = tomllib.loads(lock)["packages"]
    times = [wheel["upload-time"] for wheel in package["wheels"] if "upload-time" in wheel]
    if not times:
        problem = f"The package index does not say when {requirement} was published."
        raise SetupError(problem, "Use an index that gives upload times, or a release from `tfrig releases`.")
    return Published(Version(package["version"]), min(times).date())
