"""A user's own make trees: never stale, never rebuilt for nothing, never deleted."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from adb_rig import script, until
from vendor_trees import write

from tfrig.core.options import Options
from tfrig.hexagon.job import build_hexagon
from tfrig.hexagon.request import Request

pytestmark = pytest.mark.needs("cc", "make")

MAKEFILE = """\
app: $(patsubst %.c,%.o,$(wildcard *.c lib/*/*.c))
\tmy-cc $^ -o $@
%.o: %.c
\tmy-cc $(CFLAGS) $(LEVEL) -c $< -o $@
clean:
\trm -f *.o app
"""
MAIN = "int part(void);\n#ifndef MORE\n#define MORE 0\n#endif\nint main(void) { return part() + MORE; }\n"
TREE = """
[[tree]]
name = "app"
command = ["make", "${flag}"]
artifacts = [{ path = "app", to = "${work}/app" }]
"""
PLACES = {"copied": 'folder = "${work}/tree"\ncopy = [{ source = "src" }]\n', "in place": 'folder = "src"\n'}


class Project:
    def __init__(self, place, more=""):
        write(Path("src"), {"Makefile": MAKEFILE, "main.c": MAIN})
        self.set_part(1)
        Path("r.toml").write_text(f'[variables]\nflag = ""\n{TREE}{PLACES[place]}{more}')

    def set_part(self, value):
        Path("src/part.c").write_text(f"int part(void) {{ return {value}; }}\n")

    def build(self, *assignments, **more):
        Path("compiled").write_text("")
        report = build_hexagon(Request("r.toml", {}, assignments, build_only=True, **more), Options())
        self.compiled = {word for word in Path("compiled").read_text().split() if word.endswith(".c")}
        [self.result] = report.results
        return None if report.exit_code else subprocess.run(self.result.details["artifacts"]).returncode


@pytest.fixture(autouse=True)
def compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return script(tmp_path / "bin/my-cc", f'echo "$@" >>{tmp_path}/compiled; exec cc "$@"')


@pytest.fixture(params=PLACES)
def place(request):
    return request.param


@pytest.fixture
def project(place):
    made = Project(place, "skip_unchanged = true\n")
    assert made.build() == 1
    return made


def test_only_what_changed_is_compiled(project):
    assert project.build() == 1 and project.compiled == set() and not project.result.log
    project.set_part(2)
    assert project.build() == 2 and project.compiled == {"part.c"}
    assert project.build(rebuild=True) == 2 and project.compiled == {"part.c", "main.c"}


def test_an_edit_that_keeps_size_and_date(project):
    os.utime("src/part.c", (1e9, 1e9))
    project.build()
    project.set_part(2)
    os.utime("src/part.c", (1e9, 1e9))
    assert project.build() == 2


def test_flags_from_anywhere_rebuild(project, monkeypatch):
    assert project.build("flag=CFLAGS=-DMORE=10") == 11
    assert project.build() == 1
    monkeypatch.setenv("LEVEL", "-DMORE=20")
    assert project.build() == 21
    monkeypatch.delenv("LEVEL")
    assert project.build() == 1
    Path("src/Makefile").write_text(f"LEVEL = -DMORE=30\n{MAKEFILE}")
    assert project.build() == 31
    monkeypatch.setenv("UNRELATED", "1")
    assert project.build() == 31 and project.compiled == set()
    monkeypatch.setenv("CPATH", "/usr/include")
    assert project.build() == 31 and project.compiled == {"part.c", "main.c"}


def test_another_compiler_rebuilds(project, compiler):
    script(compiler, 'exec cc -DMORE=40 "$@"')
    assert project.build() == 41


def test_a_removed_source_leaves_the_program(project):
    Path("src/part.c").unlink()
    assert project.build() is None and "undefined reference" in project.result.message
    assert project.build() is None


def test_a_compile_error_costs_no_rebuild(project):
    project.set_part("oops")
    assert project.build() is None and "oops" in project.result.message
    assert project.build() is None
    project.set_part(3)
    assert project.build() == 3 and project.compiled == {"part.c"}


def test_a_failed_build_with_new_flags_leaves_no_old_object(project):
    main = Path("src/main.c")
    main.write_text("int part(void);\nint main(void) { return part(); }\n")
    project.set_part("VALUE")
    assert project.build("flag=CFLAGS=-DVALUE=5") == 5
    text = main.read_text()
    main.write_text("oops")
    assert project.build("flag=CFLAGS=-DVALUE=6") is None
    main.write_text(text)
    assert project.build("flag=CFLAGS=-DVALUE=6") == 6


def test_a_replaced_artifact_is_built_again(project, place):
    script(
        Path("src/app") if place == "in place" else next(Path().glob(".tfrig/hexagon/*/tree/app")), "exit 9"
    )
    assert project.build() == 1


def test_a_make_above_cannot_turn_the_build_off(project, monkeypatch):
    monkeypatch.setenv("MAKEFLAGS", "-n")
    project.set_part(2)
    assert project.build() == 2


def test_sources_named_like_outputs_count(project):
    write(Path("src/lib"), {"app/a.c": "int a;", "conf.d/b.c": "int b;"})
    os.symlink("..", "src/lib/app/loop")
    assert project.build() == 1 and project.compiled >= {"lib/app/a.c", "lib/conf.d/b.c"}


def test_the_users_objects_are_not_copied():
    project = Project("copied")
    subprocess.run(["make", "-C", "src", "CFLAGS=-DMORE=50"], check=True)
    theirs = {path: path.read_bytes() for path in Path("src").iterdir()}
    assert project.build() == 1
    assert {path: path.read_bytes() for path in Path("src").iterdir()} == theirs


def test_by_default_make_decides_so_files_outside_count(place, tmp_path):
    project = Project(place)
    Path("outside.h").write_text("#define MORE 1\n")
    Path("src/Makefile").write_text(
        f"{MAKEFILE}main.o: {tmp_path}/outside.h\nLEVEL = -include {tmp_path}/outside.h"
    )
    assert project.build() == 2
    Path("outside.h").write_text("#define MORE 2\n")
    assert project.build() == 3 and project.compiled == {"main.c"}


@pytest.mark.parametrize("key", ["uses", "toolchain"])
def test_declared_files_rebuild_though_make_knows_nothing_of_them(place, tmp_path, key):
    project = Project(place, f'{key} = ["outside.h"]\nenv.LEVEL = "-include ${{here}}/outside.h"\n')
    for more in (1, 2):
        Path("outside.h").write_text(f"#define MORE {more}\n")
        assert project.build() == 1 + more


def test_an_artifact_from_an_earlier_build_is_no_pass():
    project = Project("in place")
    script(Path("src/app"), "exit 9")
    assert project.build("flag=--version") is None and "from an earlier build" in project.result.message
    Path("src/app").unlink()
    assert project.build("flag=--version") is None and "did not make" in project.result.message


def test_clean_runs_only_before_a_full_build():
    project = Project("in place", 'clean = ["make", "clean"]\n')
    project.build()
    assert project.build("flag=CFLAGS=-DMORE=1") == 2 and "rm -f" in Path(project.result.log).read_text()
    assert project.build("flag=CFLAGS=-DMORE=1") == 2 and project.compiled == set()


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_build_that_is_cut_off_leaves_nothing_behind(place, compiler, tmp_path, ending, code):
    hang = f"[ -e {tmp_path}/hang ] && {{ echo half >part.o; echo $$ >{tmp_path}/pid; exec sleep 600; }}"
    script(compiler, f'{hang}\nexec cc "$@"')
    project = Project(place)
    Path("src/Makefile").write_text(f"{MAKEFILE}.PRECIOUS: %.o part.o\n")
    project.build()
    project.set_part(2)
    Path("hang").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "tfrig", "build-hexagon", "-b", "--recipe", "r.toml"]
    ) as running:
        until(lambda: Path("pid").exists() and Path("pid").read_text())
        sleeper = psutil.Process(int(Path("pid").read_text()))
        running.send_signal(ending)
    assert running.returncode == code
    until(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)
    Path("hang").unlink()
    assert project.build() == 2


def test_a_half_deleted_work_folder(hexagon):
    project = Project("copied", "skip_unchanged = true\n")
    project.build()
    next(Path().glob(".tfrig/hexagon/*/tree/.tfrig-tree.json")).write_text("{")
    next(Path().glob(".tfrig/hexagon/*/app")).unlink()
    assert project.build() == 1
    shutil.rmtree(next(Path().glob(".tfrig/hexagon/*/tree")))
    assert project.build() == 1


def test_independent_steps_overlap_and_dependent_ones_wait(hexagon, server, own_cache, tmp_path):
    """Each step can end only once the others have begun."""
    (server.folder / "data").write_text("data\n")
    server.before = lambda _: (Path("began-data").touch(), until(Path("began-a").exists))
    await_all = "for s in a b data; do until [ -e began-$s ]; do sleep 0.02; done; done"
    script(Path("meet"), f"(cd {tmp_path}; touch began-$1; {await_all}); sleep 0.2; echo $1 >out")
    tree = """
        [[tree]]
        name = "NAME"
        folder = "${work}/NAME"
        copy = [{ source = ".", into = "all" }, { source = "meet" }]
        ignore = ["/cache"]
        command = ["timeout", "20", "./meet", "NAME"]
        artifacts = [{ path = "out" }]
    """
    trees = "".join(tree.replace("NAME", name) for name in "ab")
    Path("r.toml").write_text(f"""
        [[download]]
        url = "{server.url}/data"
        to = "${{work}}/data"
        {trees}
        [[tree]]
        name = "both"
        folder = "${{work}}/both"
        copy = [{{ source = "${{work}}/a/out", into = "a" }}]
        uses = ["${{work}}/b/out"]
        waits_for = ["${{work}}/data"]
        command = ["sh", "-c", "cat a/out ../b/out ../data >all"]
        artifacts = [{{ path = "all" }}]
    """)
    ran = hexagon("-b", "-j", "3", "--recipe", "r.toml")
    assert ran.code == 0 and Path(ran.results[2]["details"]["artifacts"][0]).read_text() == "a\nb\ndata\n"


def test_a_full_disk_is_no_verdict_on_the_code(hexagon):
    Project("copied")
    Path("src/Makefile").write_text("app: ; cp main.c /dev/full")
    ran = hexagon("-b", "--recipe", "r.toml", env={"LC_ALL": "C"})
    assert ran.code == 3 and "Free some disk" in ran.stderr
