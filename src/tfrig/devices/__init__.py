"""Places where programs for other processors run: qemu on this host, or a device behind adb."""

import os
from pathlib import Path

from tfrig.core.errors import UsageError
from tfrig.devices.adb import Adb
from tfrig.devices.device import Device, DeviceLost
from tfrig.devices.qemu import Qemu

__all__ = ["Device", "DeviceLost", "open_device"]

WAIT_SECONDS = 10


def open_device(
    name: str, *, wait: float = WAIT_SECONDS, dry_run: bool = False, root: Path | None = None
) -> Device:
    """The device that `qemu`, `adb` or `adb:SERIAL` names, ready for use.

    With `dry_run`, its methods print their commands and do nothing. `root` is a folder for qemu's files.
    """
    if name == "qemu":
        return Qemu(root, dry_run)
    kind, colon, serial = name.partition(":")
    if kind != "adb" or (colon and not serial):
        raise UsageError(f"Unknown device {name!r}.", "Give qemu, adb or adb:SERIAL.")
    serial = serial or os.environ.get("ANDROID_SERIAL", "")
    return Adb(serial, dry_run=True) if dry_run else Adb.connect(serial, wait)
