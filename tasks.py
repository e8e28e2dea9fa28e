"""`invoke TASK` in this checkout; `invoke -l` lists the tasks."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "src"))

from tfrig.tasks import namespace

__all__ = ["namespace"]
