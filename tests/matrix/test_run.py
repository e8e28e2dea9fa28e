import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from rig import TFRIG, outcomes, pid_in, start, wheel, write

from tfrig.core import files
from tfrig.envs import releases, tensorflow
from tfrig.envs.requirements import Requirements
from tfrig.envs.stack import stack

PROJECT = """
[project]
name = "mylib"
version = "1.0"
dependencies = ["tensorflow>=1.15"]
optional-dependencies = {extra = ["toolz"]}
scripts = {mylib = "mylib:main"}
"""
VERSIONS = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"


@pytest.fixture
def run(tfrig):
    return lambda *words, tf="2.7", **more: tfrig("run", "--tf", tf, *words, report=True, **more)


def printed(ran):
    return Path(ran.results[0]["log"]).read_text().strip()


def test_arguments_arrive_exactly_on_each_release(run):
    words = ["a b", "", "$HOME", "*", "--help", "--", "it's", "é", "-pc3"]
    code = "import json, sys; print(json.dumps([sys.version_info[1], sys.argv[1:]]))"
    ran = run("--", "python", "-c", code, *words, tf="1.15,2.7")
    assert ran.code == 0 and "2.7.4  | [9" in ran.stdout
    assert [json.loads(Path(result["log"]).read_text()) for result in ran.results] == [[7, words], [9, words]]


def test_failures_timeouts_and_diagnosis(run):
    failed = run("--", "python", "-c", "raise TypeError('Descriptors cannot be created directly')")
    assert (
        failed.code == 1
        and "exited with 1" in failed.stdout
        and "protobuf is too new" in failed.results[0]["message"]
    )
    hung = run("--timeout", "0.5", "--", "sleep", "600")
    assert hung.code == 1 and "timed out" in hung.results[0]["message"]


def test_a_program_from_another_python_is_no_pass(run):
    write("tool", f"#!{sys.executable}\n").chmod(0o755)
    for program in ("./tool", sys.executable, "mypy", "no-such-program"):
        ran = run(
            "--", program, "--version", env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        )
        assert ran.code == 3 and ran.results[0]["outcome"] == "error"
    assert "--with pytest" in printed(run("--", "sh", "-c", "pytest --version"))


def test_slips_of_the_shell_are_named(run):
    write("pyproject.toml", PROJECT)
    empty = run("--with", "", "--", "true")
    assert empty.code == 2 and "'' is not a requirement" in empty.stderr
    for command in (["python train.py"], ["SEED=1", "python"]):
        assert "sh -c" in run("--", *command).results[0]["message"]


def test_another_tensorflow_on_pythonpath_is_no_pass(run):
    write("other/tensorflow/__init__.py", "")
    ran = run("--", "python", "-c", "import tensorflow", env={"PYTHONPATH": "src:other"})
    assert ran.code == 3 and "another TensorFlow, in other" in ran.stdout


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("def check_it(self): pass", "failed"),
        ("def test_it(self): self.skipTest('')", "skipped"),
        ("def test_it(self): pass", "passed"),
        (  # this too ends with "Ran 1 test" and "skipped=1"
            "def test_it(self): pass\nclass B(T):\n    setUpClass = lambda: T().skipTest('')",
            "passed",
        ),
    ],
)
def test_unittest_without_a_passed_test_is_no_pass(run, body, outcome):
    write("test_a.py", f"import unittest\nclass T(unittest.TestCase):\n    {body}")
    ran = run("--", "python", "-m", "unittest")
    assert (ran.results[0]["outcome"], ran.code) == (outcome, int(outcome != "passed"))


TESTS = """
import os, pytest
@pytest.fixture
def messy():
    yield
    raise ValueError("in teardown")
def test_good(): pass
def test_bad(messy): assert 1 == 2
def test_teardown(messy): pass
@pytest.mark.skip("not today")
def test_skip(): pass
@pytest.mark.xfail
def test_known(): assert False
def test_crash(): os._exit(0)
"""


def test_each_pytest_test_is_a_result(run):
    write("test_a.py", TESTS)
    ran = run("--", "pytest", tf="1.15,2.7")
    expected = {
        "good": "passed",
        "bad": "failed",
        "teardown": "failed",
        "skip": "skipped",
        "known": "xfailed",
        "crash": "failed",
    }
    assert ran.code == 1
    assert outcomes(ran) == {
        (target, f"test_a.py::test_{name}"): outcome
        for target in ("1.15.5", "2.7.4")
        for name, outcome in expected.items()
    }
    assert "assert 1 == 2" in ran.results[1]["message"]
    assert run("--", "python", "-m", "pytest", "-k", "good").code == 0


@pytest.mark.parametrize("arguments", [["-k", "nothing"], ["--collect-only"], ["-k", "skip"], ["--bogus"]])
def test_pytest_without_a_passed_test_is_no_pass(run, arguments):
    write("test_a.py", TESTS)
    assert run("--", "pytest", *arguments).code == 1


def test_pytest_that_fails_around_its_tests_fails(run):
    write("test_a.py", "def test_good(): pass")
    write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    assert outcomes(run("--", "pytest"))["2.7.4", "command"] == "failed"
    write("test_b.py", "import missing")
    assert outcomes(run("--", "pytest"))["2.7.4", "test_b.py"] == "failed"


def test_expected_failures(run):
    only_new = "--", "python", "-c", "import sys; sys.exit(sys.version_info < (3, 9))"
    ran = run("--xfail", "<2", *only_new, tf="1.15,2.7")
    assert ran.code == 0 and list(outcomes(ran).values()) == ["xfailed", "passed"]
    ran = run("--xfail", "2.7", *only_new)
    assert ran.code == 1 and "unexpected pass" in ran.results[0]["message"]
    assert run("--xfail", "2.7", "--", "no-such-program").code == 3


def test_a_project_is_seen_live_and_never_brings_a_second_tensorflow(run):
    write("lib/pyproject.toml", PROJECT)
    module = write("lib/src/mylib/__init__.py", "def main(): print('one')")
    write("lib/src/mylib/old.py", "")
    before = sorted(Path("lib").rglob("*"))
    assert printed(run("--project", "lib", "--", "mylib", tf="1.15")) == "one"
    module.write_text("def main(): print('two')")
    again = run("--project", "lib", "--", "mylib", tf="1.15")
    assert printed(again) == "two" and again.stderr == "" and sorted(Path("lib").rglob("*")) == before
    listed = printed(run("--project", "lib[extra]", "--", "pip", "list", "--format=freeze")).split()
    assert {"mylib==1.0", "tensorflow-cpu==2.7.4"} < set(listed) and "toolz" in str(listed)
    assert not any(line.startswith("tensorflow==") for line in listed)
    Path("lib/src/mylib/old.py").unlink()
    assert run("--project", "lib", "--", "python", "-c", "import mylib.old").code == 1


@pytest.mark.needs("cc")
def test_a_compiled_project_is_rebuilt_when_edited(run):
    write(
        "lib/setup.py",
        "from setuptools import *\nsetup(name='fast', ext_modules=[Extension('fast', ['f.c'])])",
    )
    code = "import ctypes, importlib.util as u; print(ctypes.CDLL(u.find_spec('fast').origin).f())"
    for answer in "12":
        write("lib/f.c", f"int f(void) {{ return {answer}; }}")
        assert printed(run("--project", "lib", "--", "python", "-c", code)) == answer
    write("lib/f.c", "#error not today")
    assert "not today" in run("--project", "lib", "--", "true").results[0]["message"]


def test_additions_are_the_newest_that_fit(run):
    for version, numpy in (("1", "numpy"), ("2", "numpy<1.24"), ("3", "numpy>=1.24")):
        wheel("wheels", "addon", version, [numpy, "tensorflow"])
    wheel("wheels", "addon", "2.5", ["tensorflow>=2.8"])
    write("r.txt", "-f wheels\naddon\n")
    ran = run("--requirements", "r.txt", "--", "python", "-c", VERSIONS, "addon", "numpy")
    assert printed(ran) == "2 1.23.2" and "gave way" not in ran.output


def test_as_of_bounds_the_additions(run):
    for day, version in (("2020-01-01", "0.10.0"), ("2021-01-01", "0.11.1")):
        ran = run("--with", "toolz", "--as-of", day, "--", "python", "-c", VERSIONS, "toolz")
        assert printed(ran) == version


def test_edited_constraints_and_dependencies_are_seen(run):
    write("r.txt", "toolz\n-c limits.txt"), write("lib/src/mylib/__init__.py", "")
    for version in ("0.10.0", "0.11.1"):
        write("limits.txt", f"toolz=={version}")
        write("lib/pyproject.toml", PROJECT.replace("tensorflow>=1.15", f"toolz=={version}"))
        for source in (["--requirements", "r.txt"], ["--project", "lib"]):
            assert printed(run(*source, "--", "python", "-c", VERSIONS, "toolz")) == version


def test_additions_are_fitted_anew_to_changed_pins(monkeypatch):
    release = releases.select_one("2.7")
    usual, wanted = tensorflow.environment(release), Requirements(["pyparsing"])
    for pin in ("pyparsing==3.0.9", "six==1.16.0"):
        base = replace(usual, requirements=("tensorflow-cpu==2.7.4", pin))
        monkeypatch.setattr(tensorflow, "environment", lambda *_, base=base: base)
        assert "pyparsing" in stack(release, wanted).pins()


def test_a_rebuilt_local_wheel_is_seen(run):
    for answer in "12":
        path = wheel("wheels", "local", "1", code=f"print({answer})")
        assert printed(run("--with", path, "--", "python", "-m", "local")) == answer


def test_a_pin_gives_way_as_little_as_it_must_and_says_so(run):
    ran = run(
        "--with",
        "numpy>=1.23.4",
        "--with",
        "toolz",
        "--",
        "python",
        "-c",
        VERSIONS,
        "numpy",
        "protobuf",
        "toolz",
    )
    numpy, protobuf, toolz = printed(ran).split()
    assert (numpy, protobuf) == ("1.23.4", "3.19.4") and toolz >= "1"
    assert "numpy 1.23.2 -> 1.23.4" in ran.stdout and ran.results[0]["details"]["gave_way"]


@pytest.mark.parametrize(
    ("requirement", "sides"),
    [("protobuf>=4", ["protobuf>=4", "<3.20"]), ("tensorflow>=2.10", ["tensorflow>=2.10", "2.7.4"])],
)
def test_a_conflict_names_both_sides(run, requirement, sides):
    ran = run("--with", requirement, "--", "true")
    assert ran.code == 3 and all(side in ran.results[0]["message"] for side in sides)


def test_what_a_job_installs_stays_out_of_the_store(run):
    newer_six = wheel("wheels", "six", "99")
    script = f"pip install -q --no-index {newer_six} && python -c 'import six; print(six.VERSION)'"
    assert printed(run("--", "sh", "-c", script)).endswith("99")
    after = run("--", "python", "-c", VERSIONS, "six")
    assert printed(after) == "1.16.0" and after.stderr == ""


@pytest.mark.needs("unshare")
def test_a_warm_store_needs_no_network(run):
    words = "--with", "toolz", "--", "python", "-c", "import toolz"
    assert run(*words).code == 0
    assert subprocess.run(["unshare", "-Urn", *TFRIG, "run", "--tf", "2.7", *words]).returncode == 0


@pytest.mark.needs("unshare")
def test_a_warm_store_may_be_read_only(run):
    words = "--with", "toolz", "--", "python", "-c", "import toolz"
    assert run(*words).code == 0
    read_only = "unshare", "-Urm", "sh", "-c", 'mount -o bind,ro "$0" "$0" && exec "$@"', files.cache_folder()
    assert subprocess.run([*read_only, *TFRIG, "run", "--tf", "2.7", *words]).returncode == 0


def test_output_stays_text_and_a_flood_is_cut(run):
    ran = run("--", "python", "-c", r"print('::error::x\n\x1b[2Jhttps://u:pw@h.test'); print('y\n' * 10**6)")
    assert ran.stdout.startswith(": :error::x\nhttps://****@h.test\n") and "the rest is in" in ran.stdout
    assert len(ran.stdout) < 300_000 and len(printed(ran)) > 2_000_000


def test_an_old_python_is_brought_and_the_environment_dropped(run, tmp_path):
    """From an empty home and cache, with no old Python to find, in a path with a space and an accent."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("sh", "dirname", "realpath"):
        (programs / name).symlink_to(shutil.which(name))
    cache = tmp_path / "caché x"
    bare = {"HOME": tmp_path, "PATH": programs, "PYENV_ROOT": tmp_path, "TFRIG_CACHE_DIR": cache}
    code = "import sys, tensorflow as tf; print(tf.__version__, sys.base_prefix.split('/')[-1])"
    ran = run("--drop", "--", "python", "-W", "ignore", "-c", code, tf="1.2", env=bare)
    assert ran.code == 0 and printed(ran).startswith("1.2.1 python-3.6-")
    assert not list(cache.glob("**/tensorflow"))
    shutil.rmtree(cache)


def test_env_prints_the_python_or_the_pins(tfrig):
    environment = tensorflow.environment(releases.select_one("2.7"))
    assert tfrig("env", "--tf", "2.7").stdout == f"{environment.python}\n"
    pins = tfrig("env", "--tf", "2.7.1", "--pins").stdout.split()
    assert {"tensorflow-cpu==2.7.1", "numpy==1.22.2"} < set(pins)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "pyproject.toml",
            "[project]\nname = 'a'\nversion = '1'\ndynamic = ['dependencies']\n"
            "[tool.setuptools]\npy-modules = ['a']\ndynamic.dependencies.file = ['deps/base.in']",
        ),
        (
            "setup.py",
            "import os, setuptools\nneeds = open(os.path.join('deps', 'base.in')).read().split()\n"
            "setuptools.setup(name='a', py_modules=['a'], install_requires=needs)",
        ),
    ],
    ids=["toml", "setup"],
)
def test_dependencies_in_a_file_of_any_name_are_seen(run, name, text):
    write(f"lib/{name}", text), write("lib/a.py", "")
    for version in ("0.10.0", "0.11.1"):
        write("lib/deps/base.in", f"toolz=={version}")
        assert printed(run("--project", "lib", "--", "python", "-c", VERSIONS, "toolz")) == version


def test_an_interrupted_run_leaves_no_earlier_pass(run):
    assert run("--", "true").report["ok"]
    words = "--tf", "2.7", "--json", "tfrig-report.json", "--", "sh", "-c", "echo $$ >pid; sleep 600"
    rig = start(*TFRIG, "run", *words, log="out")
    pid_in("pid")
    rig.terminate()
    assert rig.wait(60) == 130 and not json.loads(Path("tfrig-report.json").read_text())["ok"]
