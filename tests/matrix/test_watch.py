import json
import signal
import time
from pathlib import Path

import psutil
import pytest
from rig import TFRIG, gone, start, until, wheel, write


class Watch:
    def __init__(self, *words):
        self.process = start(
            *TFRIG, "run", "--tf", "2.7", "--watch", "--json", "r.json", *words, log="out.txt"
        )
        self.rounds = 0

    @property
    def output(self):
        return Path("out.txt").read_text()

    def verdict(self):
        """The next round's results, and its log."""
        self.rounds += 1
        until(lambda: self.output.count("Watching for") >= self.rounds or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        results = json.loads(Path("r.json").read_text())["results"]
        return [result["outcome"] for result in results], Path(results[0]["log"]).read_text()

    def after(self, path, text):
        write(path, text)
        return self.verdict()


@pytest.fixture
def watch():
    watches = []
    yield lambda *words: watches.append(Watch(*words)) or watches[-1]
    for each in watches:
        family = [child.pid for child in psutil.Process(each.process.pid).children(recursive=True)]
        each.process.send_signal(signal.SIGINT)
        assert (
            each.process.wait(60) == 130
            and all(map(gone, family))
            and "Traceback (most" not in each.output[-300:]
        )


SCRIPT = """
import atexit, os, sys, threading, time
print(__name__, sys.argv, "tensorflow" in sys.modules, "TF2_BEHAVIOR" in os.environ)
import tensorflow as tf, helper
print(int(tf.constant(helper.N) * 2), getattr(tf, "leak", None))
tf.leak = 1
unclosed = helper.unclosed = open("output.csv", "w"); unclosed.write("flushed")
threading.Thread(target=lambda: time.sleep(0.1) or print("thread")).start()
atexit.register(print, "atexit")
sys.exit(helper.N == 2)
"""


def test_each_save_gives_what_a_cold_run_gives(watch, tfrig):
    write("job.py", SCRIPT), write("helper.py", "N = 1")
    watching = watch("--", "python", "job.py", "a b")
    watching.verdict()
    outcomes, log = watching.after("helper.py", "N = 2")
    expected = ["__main__ ['job.py', 'a b'] False False", "4 None", "thread", "atexit"]
    assert outcomes == ["failed"] and [line for line in log.splitlines() if line in expected] == expected
    assert Path("output.csv").read_text() == "flushed" and "new process" not in watching.output
    time.sleep(2)
    assert watching.output.count("Watching for") <= 3, "the job's own output keeps it running"
    cold = tfrig("run", "--tf", "2.7", "--", "python", "job.py", "a b")
    assert cold.code == 1 and [line for line in cold.stdout.splitlines() if line in expected] == expected


def test_random_numbers_differ_between_forks_and_a_hidden_variable_runs_cold(watch):
    write("job.py", "import config, numpy, tensorflow as tf\nprint('=', numpy.random.rand(), tf.__version__)")
    write("config.py", "")
    watching = watch("--", "python", "job.py")
    assert watching.verdict()[1] != watching.after("config.py", "#")[1]
    write("job.py", "import config, tensorflow as tf\ntf.constant(1)\nprint('done')")
    watching.verdict()
    outcomes, log = watching.after("config.py", "import os; os.environ['TF_CPP_MIN_LOG_LEVEL'] = '3'")
    assert (outcomes, log) == (["passed"], "done\n") and "it sets TF_CPP_MIN_LOG_LEVEL" in watching.output


def test_pytest_changed_dependencies_and_changed_settings(watch):
    first, second = (wheel("wheels", "addon", version) for version in "12")
    write("r.txt", str(first)), write("test_a.py", "import addon\ndef test_a(): assert addon.VERSION == '2'")
    watching = watch("--requirements", "r.txt", "--", "pytest")
    assert watching.verdict()[0] == ["failed"]
    assert watching.after("r.txt", str(second))[0] == ["passed"]
    assert watching.after("test_b.py", "def test_b(): pass")[0] == ["passed", "passed"]
    assert "new process" not in watching.output
    assert watching.after("pyproject.toml", "[tool.tfrig]\nxfail = '2.7'")[0] == [
        "passed",
        "passed",
        "failed",
    ]


def test_other_programs_run_cold_and_a_save_during_a_run_counts(watch):
    write("job.sh", "touch .tfrig/began; while [ ! -e .tfrig/go ]; do sleep 0.05; done; exit 1\n")
    watching = watch("--", "sh", "-c", ". ./job.sh")
    until(Path(".tfrig/began").exists)
    write("job.sh.new", "exit 0\n").rename("job.sh")
    Path(".tfrig/go").touch()
    watching.verdict()
    assert watching.verdict()[0] == ["passed"] and "can be forked" in watching.output


def test_a_module_that_hides_one_of_tensorflows_runs_cold(watch):
    write("job.py", "import tensorflow")
    watching = watch("--", "python", "job.py")
    assert watching.verdict()[0] == ["passed"]
    assert watching.after("gast.py", "raise ImportError('mine')")[0] == ["failed"]


def test_what_one_run_installs_is_gone_in_the_next(watch):
    install = "open(sysconfig.get_path('purelib') + '/left.py', 'x')"
    write("job.py", f"import sysconfig\n{install}")
    watching = watch("--", "python", "job.py")
    assert watching.verdict()[0] == ["passed"]
    assert watching.after("job.py", "import left")[0] == ["failed"]
