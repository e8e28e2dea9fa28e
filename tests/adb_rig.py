"""The real adb and a real adbd, on a network of their own.

    from adb_rig import adb_rig, phone  # noqa: F401 (fixtures; `phone` needs `adb_rig`)

    def test_something(tfrig, phone):
        ran = tfrig("build-hexagon", "--device", "adb", env=phone.env)
        assert phone.path("/data/local/tmp/some_file").exists()

`phone` is one attached device; `adb_rig.attach()` adds another. `phone.env` (or `adb_rig.env`) is what a
process needs to reach them. The fixtures also set it in os.environ, for code that runs in the test's process.
`phone.path(...)` is a device path as the host sees it, and `phone.drop()` pulls the plug.
With RIG_LEGACY_SHELL=1 in the environment, `adb shell` is the legacy shell, which always exits with 0.

A device runs ARM, AArch64 and Hexagon programs through qemu, and the host's own too. Of the host it sees only
/usr, /etc and the tests' Python (`sys.executable` works), read-only; `attach(shared=[...])` adds folders.
/data is writable; /system and /vendor are not until `adb remount`. Debian's adbd has no `remount` or `logcat`
command, so those two are stand-in scripts; logcat prints /data/logcat.

adbd has no authentication, and listens on every interface and on vsock. So it runs only in a private network
namespace, with vsock sockets denied. Clients reach adb's server through a socket file.
"""

import errno
import os
import platform
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import pytest

from tfrig.core import files

PACKAGES = (
    *("adb", "adbd", "android-libbase", "android-libboringssl", "android-libcutils", "android-liblog"),
    *("android-libziparchive", "libprotobuf32", "libusb-1.0-0"),
)
PROGRAMS = ("apt-get", "bwrap", "ip", "qemu-arm", "qemu-hexagon", "unshare")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
EMULATED = {"arm": 40, "aarch64": 183, "hexagon": 164}


def unpacked_adb():
    """Debian's adb and adbd, unpacked in the user's cache: installing adbd would start it as a service."""
    home = platformdirs.user_cache_path("tfrig-tests") / "adb"
    with files.locked(home.with_suffix(".lock")):
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
                _unpack(Path(scratch)).rename(home)
    return home


def _unpack(scratch):
    def call(*argv):
        done = subprocess.run(argv, cwd=scratch, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    known = call("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    mirror = dict(line.split() for line in known.splitlines() if len(line.split()) == 2)[suite]
    signed = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (scratch / "sources").write_text(
        f"{signed} {mirror} {suite} main\n{signed} {mirror} {suite}-backports main\n"
    )
    (scratch / "lists/partial").mkdir(parents=True)
    private = {
        "Etc::SourceList": "sources",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": ".",
    }
    apt = ["apt-get", *(f"-oDir::{key}={scratch / name}" for key, name in private.items())]
    call(*apt, "update")
    call(*apt, "-t", f"{suite}-backports", "download", *PACKAGES)
    for package in scratch.glob("*.deb"):
        call("dpkg", "-x", package, "root")
    return scratch / "root"


def _no_vsock():
    """A seccomp program under which socket(AF_VSOCK, ...) fails."""
    socket_call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    load, jump_if_equal, answer = 0x20, 0x15, 0x06
    program = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, socket_call),
        (load, 0, 0, 16),
        (jump_if_equal, 0, 1, socket.AF_VSOCK),
        (answer, 0, 0, 0x50000 | errno.EAFNOSUPPORT),
        (answer, 0, 0, 0x7FFF0000),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _binfmt(name, machine):
    magic = b"\x7fELF" + bytes(14) + struct.pack("<H", machine)
    mask = b"\xff" * 4 + bytes(14) + b"\xff\xff"
    magic, mask = ("".join(f"\\x{byte:02x}" for byte in data) for data in (magic, mask))
    return f"printf %s ':{name}:M::{magic}:{mask}:/usr/bin/qemu-{name}:' >/proc/sys/fs/binfmt_misc/register"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


@dataclass
class Phone:
    rig: "Rig"
    port: int

    @property
    def serial(self):
        return f"127.0.0.1:{self.port}"

    @property
    def env(self):
        return self.rig.env

    def path(self, on_device):
        return self.rig.folder / str(self.port) / on_device.lstrip("/")

    def shell(self, command):
        return self.rig.adb("-s", self.serial, "shell", command)

    def drop(self):
        self.rig.inside(f"kill -9 $adbd{self.port}")


class Rig:
    def __init__(self, folder):
        self.folder, self.tools, self.phones = folder, unpacked_adb(), []
        libraries = next(self.tools.glob("usr/lib/*-linux-gnu"))
        self._libraries = f"{libraries}:{libraries}/android"
        self._programs = self.tools / "usr/lib/android-sdk/platform-tools"
        script(
            folder / "bin/adb",
            f"export HOME={folder} TMPDIR={folder} LD_LIBRARY_PATH={shlex.quote(self._libraries)}\n"
            '[ -n "$RIG_LEGACY_SHELL" ] && [ "$3" = shell ] && set -- "$1" "$2" shell -x "$4"\n'
            f'exec {shlex.quote(str(self._programs / "adb"))} "$@"',
        )
        (folder / "seccomp").write_bytes(_no_vsock())
        self.env = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "ADB_SERVER_SOCKET": f"localfilesystem:{folder}/server",
            **dict.fromkeys(("ADB_MDNS", "ADB_USB", "ADB_EMU"), "0"),
            "ANDROID_SERIAL": "",
        }
        # All that runs inside ends with this shell, which ends when its input closes.
        with (folder / "log").open("w") as log:
            self._shell = subprocess.Popen(
                ["unshare", "-Urnmpf", "--mount-proc", "--kill-child", "sh", "-e"],
                env=self.env | {"PATH": f"{folder}/bin:{SYSTEM_PATH}"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
            )

    def start(self):
        self.inside("ip link set lo up; mount -t binfmt_misc none /proc/sys/fs/binfmt_misc")
        for name, machine in EMULATED.items():
            if name != platform.machine():
                self.inside(_binfmt(name, machine))
        self.inside("adb server nodaemon &")
        self._until((self.folder / "server").exists)

    def attach(self, shared=()):
        phone = Phone(self, 5601 + len(self.phones))
        self.phones.append(phone)
        for folder in ("data/local/tmp", "vendor/lib/rfsa/adsp", "system/lib/rfsa/adsp"):
            phone.path(folder).mkdir(parents=True)
        script(phone.path("system/bin/logcat"), "cat /data/logcat")
        script(
            phone.path("system/bin/remount"), "for m in /system /vendor; do mount -o remount,bind,rw $m; done"
        )
        seen = ("/usr", "/etc", "/bin", "/lib", "/lib64", self.tools, sys.prefix, sys.base_prefix, *shared)
        words = [
            *("bwrap", "--unshare-pid", "--die-with-parent", "--seccomp", "9", "--clearenv"),
            *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/"),
            *(word for path in seen for word in ("--ro-bind-try", path, path)),
            *("--bind", phone.path("data"), "/data"),
            *("--ro-bind", phone.path("system"), "/system", "--ro-bind", phone.path("vendor"), "/vendor"),
            *("--setenv", "PATH", f"/system/bin:{SYSTEM_PATH}", "--setenv", "ADBD_PORT", phone.port),
            *("--setenv", "LD_LIBRARY_PATH", self._libraries, self._programs / "adbd"),
        ]
        self.inside(f"{shlex.join(map(str, words))} 9<{self.folder}/seccomp & adbd{phone.port}=$!")
        self._until(lambda: "connected to" in self.adb("connect", phone.serial).stdout)
        self.adb("-s", phone.serial, "wait-for-device")
        return phone

    def adb(self, *arguments):
        return subprocess.run(
            ["adb", *arguments],
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def inside(self, line):
        print(line, file=self._shell.stdin, flush=True)

    def stop(self):
        self._shell.communicate()

    def _until(self, condition):
        until(lambda: self._shell.poll() is not None or condition())
        assert self._shell.poll() is None, (self.folder / "log").read_text()


@contextmanager
def running_rig():
    with tempfile.TemporaryDirectory(prefix="adb-", dir="/tmp") as folder:  # a socket's path must be short
        rig = Rig(Path(folder))
        try:
            rig.start()
            yield rig
        finally:
            rig.stop()


@pytest.fixture
def adb_rig(monkeypatch):
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]:
        reason = f"needs {', '.join(missing)}: install the packages in scripts/system-packages.txt"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with running_rig() as rig:
        for name, value in rig.env.items():
            monkeypatch.setenv(name, value)
        yield rig


@pytest.fixture
def phone(adb_rig):
    return adb_rig.attach()
