"""Programs that only the system can provide."""

import shutil
from pathlib import Path

from tfrig.core.errors import SetupError


def require(program: str, debian_package: str) -> Path:
    if found := shutil.which(program):
        return Path(found)
    remedy = f"Install it; on Debian or Ubuntu: sudo apt-get install {debian_package}"
    raise SetupError(f"{program} is not on PATH.", remedy)
