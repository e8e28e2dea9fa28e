import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from rig import gone, pid_in, start, until, write

from tfrig.core import process
from tfrig.core.errors import SetupError
from tfrig.core.parallel import parallel
from tfrig.core.process import Command

# Leaves a child that is deaf to SIGTERM and has its own session, and one with an empty environment.
LEAVES_CHILDREN = (
    "setsid sh -c 'trap \"\" TERM; echo $$ > a; exec sleep 300' & env -i sleep 300 & echo $! > b"
)
WAIT_FOR_THEM = "while [ ! -s a ]; do sleep 0.01; done"


def test_a_command_can_be_pasted_into_a_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("UNWANTED", "1")
    words = ["a b", "$HOME", "it's", "*", ""]
    code = "import os, sys; print(sys.argv[1:], os.getcwd(), os.environ['X'], 'UNWANTED' in os.environ)"
    (folder := tmp_path / "é x").mkdir()
    command = Command([sys.executable, "-c", code, *words], folder, {"X": "$y z", "UNWANTED": None})
    pasted = subprocess.run(["sh", "-c", str(command)], capture_output=True, text=True).stdout
    assert pasted == process.capture(command).stdout == f"{words} {folder} $y z False\n"


def test_stdin_is_closed():
    assert process.run(Command(["cat"]), Path("log"), timeout=60).ok


def test_a_timeout_ends_every_descendant():
    finished = process.run(Command(["sh", "-c", f"{LEAVES_CHILDREN}; sleep 300"]), Path("log"), timeout=2)
    assert finished.timed_out and not finished.ok and "timed out" in finished.problem
    assert gone(pid_in("a")) and gone(pid_in("b"))


def test_exiting_0_on_the_timeouts_signal_is_no_pass():
    script = "trap 'exit 0' TERM; while :; do sleep 0.05; done"
    assert not process.run(Command(["sh", "-c", script]), Path("log"), timeout=0.5).ok


def test_children_do_not_outlive_a_finished_job():
    assert process.capture(Command(["sh", "-c", f"{LEAVES_CHILDREN}; {WAIT_FOR_THEM}"])).ok
    assert gone(pid_in("a")) and gone(pid_in("b"))


def test_a_crash_is_named():
    assert "signal 11" in process.capture(Command(["sh", "-c", "kill -SEGV $$"])).problem


def test_a_missing_program_is_a_setup_error():
    with pytest.raises(SetupError, match="no-such-program"):
        process.capture(Command(["no-such-program"]))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_tfrig(ending):
    script = write(
        "rig_script.py",
        f"""
import sys
from pathlib import Path
from tfrig.core import parallel, process
from tfrig.report.output import Destinations, conclude
job = process.Command(["sh", "-c", {LEAVES_CHILDREN + "; sleep 300"!r}])
work = lambda: parallel.parallel(lambda _: process.run(job, Path("log")), range(3), jobs=1)
sys.exit(conclude("job", work, Destinations()))
""",
    )
    rig = start(sys.executable, script, log="out")
    children = pid_in("a"), pid_in("b")
    rig.send_signal(ending)
    assert rig.wait(60) == (-9 if ending == signal.SIGKILL else 130)
    until(lambda: all(map(gone, children)), 60)
    assert (pid_in("a"), pid_in("b")) == children, "a queued job began after the interrupt"
    assert "Traceback" not in Path("out").read_text()


def test_credentials_reach_no_log_or_command_line():
    url = "https://me:s3cret@example.test/x"
    padding = 2**23 - 12  # so that the URL straddles two windows
    command = Command([sys.executable, "-c", f"print(' ' * {padding} + {url!r})"], env={"INDEX": url})
    process.run(command, Path("log"))
    assert Path("log").read_text().strip() == "https://*********@example.test/x"
    assert "s3cret" not in str(command)


def test_parallel_keeps_order_and_counts_weights():
    lock, load, peak = threading.Lock(), [0], [0]

    def work(weight):
        with lock:
            load[0] += weight
            peak[0] = max(peak[0], load[0])
        threading.Event().wait(0.02)
        with lock:
            load[0] -= weight
        return -weight

    assert parallel(work, [1, 3, 2, 2, 1, 3], jobs=3, weight=lambda n: n) == [-1, -3, -2, -2, -1, -3]
    assert peak[0] == 3


def test_parallel_really_overlaps_and_passes_errors_on():
    barrier = threading.Barrier(2, timeout=60)
    assert sorted(parallel(lambda _: barrier.wait(), range(2), jobs=2)) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        parallel(lambda n: 1 / n, [1, 0, 2, 3], jobs=2)
