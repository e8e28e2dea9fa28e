from datetime import date
from pathlib import Path

import pytest
from rig import write

from tfrig.core.errors import UsageError
from tfrig.core.options import Tolerance
from tfrig.core.settings import TASKS, Settings, convert
from tfrig.tasks import namespace


def test_flag_beats_environment_beats_task_table_beats_shared_table(monkeypatch):
    assert Settings("run").get("timeout", float) is None
    write("pyproject.toml", "[tool.tfrig]\ntimeout = 1\n[tool.tfrig.run]\ntimeout = 2.5")
    assert Settings("check").get("timeout", float) == 1
    assert Settings("run").get("timeout", float) == 2.5
    monkeypatch.setenv("TFRIG_TIMEOUT", "3")
    assert Settings("run").get("timeout", float) == 3
    monkeypatch.setenv("TFRIG_RUN_TIMEOUT", "4")
    assert Settings("run").get("timeout", float) == 4
    assert Settings("run").get("timeout", float, "5") == 5


@pytest.mark.parametrize(("written", "read"), [("2.10", "2.10"), ("[2.1, 2.10, '2.20']", "2.1,2.10,2.20")])
def test_an_unquoted_release_keeps_its_zero(written, read):
    write("pyproject.toml", f"[tool.tfrig]\ntf = {written}")
    assert Settings("run").get("tf", str) == read


def test_a_python_float_is_no_release():
    with pytest.raises(UsageError, match="Quote it"):
        Settings("run").get("tf", str, [2.10])


def test_paths_start_from_the_settings_file(tmp_path, monkeypatch):
    write(
        "pyproject.toml",
        "[tool.tfrig]\nrequirements = 'r.txt'\ncommand = \"pytest -k 'a b'\"\nas-of = 2024-06-30",
    )
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir("deep")
    assert Settings("run").get("requirements", list[Path]) == [tmp_path / "r.txt"]
    assert Settings("run").get("command", list[str]) == ["pytest", "-k", "a b"]
    assert Settings("run").get("as-of", date) == date(2024, 6, 30)


def test_a_file_saved_on_windows_reads_the_same():
    Path("pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.tfrig]\r\ntf = 2.10\r\n")
    assert Settings("run").get("tf", str) == "2.10"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[tool.tfrig]\ntimout = 1", "Did you mean 'timeout'"),
        (b"[tool.tfrig]\nas_of = 1", "Did you mean 'as-of'"),
        (b"[tool.tfrig.run]\nwacth = true", "Did you mean 'watch'"),
        (b"[tool]\ntfrig = 3", "not a table"),
        ("[tool.tfrig]\ntf = \u201c2.7\u201d".encode(), "line 2.*\n.*straight quotes"),
        ("[tool.tfrig]".encode("utf-16"), "Save it as UTF-8"),
        (b"x = " + b"[" * 5000, "nests too deeply|not valid TOML"),
        (b"#" * 2**21, "limit of 1 MiB"),
    ],
    ids=range(8),
)
def test_bad_files_name_the_cause(content, complaint):
    Path("pyproject.toml").write_bytes(content)
    with pytest.raises(UsageError, match=complaint):
        Settings("run", ["watch"])


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("0", int),
        ("1.5", int),
        ("nan", float),
        ("inf", float),
        ("-1", Tolerance),
        (True, int),
        ("maybe", bool),
    ],
)
def test_bad_values_are_refused(value, kind):
    with pytest.raises(UsageError, match="--x cannot be"):
        convert(value, kind, "--x")


def test_every_task_may_have_a_table():
    assert set(TASKS) == set(namespace.task_names)
