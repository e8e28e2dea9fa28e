"""build-hexagon against the original script's procedure, on stand-in vendor trees and a real adbd."""

import itertools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CHECKOUT, TFRIG, Row, call, medians

sys.path.insert(0, str(CHECKOUT / "tests"))

from adb_rig import running_rig, script
from vendor_trees import CASE, DATA, MAKEFILE, VendorTrees, serving, sign

DSP, ARM = "hexagon_Release_dynamic_toolv72_v60", "android_Release"


def clean_and_rebuild(folder: Path, trees: VendorTrees, env: dict[str, str]) -> None:
    """The original's steps: copy, clean and make both trees, build TensorFlow, download, push, run."""
    gen, examples = folder / "gen", trees.sdk / "examples/common"
    nnlib, controller = examples / "generated_nnlib", examples / "generated_hexagon_controller"
    for old in (gen, nnlib, controller):
        shutil.rmtree(old, ignore_errors=True)
    gen.mkdir()
    shutil.copytree(trees.nnlib, nnlib)
    shutil.copytree(trees.tf / "tensorflow/contrib/hvx/hexagon_controller", controller)
    for shared in ("interface", "glue"):
        shutil.copytree(nnlib / shared, controller / shared)
    for tree, variant in ((nnlib, DSP), (controller, ARM)):
        steps = f'. ./setup_sdk_env.sh; cd "{tree}"; make clean V={variant}; make tree V={variant}'
        call("bash", "-ec", f'{steps}; cp {variant}/ship/*.so "{gen}"', cwd=trees.sdk)
    makefile = trees.tf / MAKEFILE
    sub = makefile / "sub_makefiles/hexagon_graph_execution/Makefile.in"
    call(
        makefile / "build_all_android.sh", "-x", gen, "-s", sub, "-t", "hexagon_graph_execution", "-T", **env
    )
    for name in DATA:
        call("curl", "-sO", f"{trees.server.url}/{name}", cwd=gen)
    for file in (*gen.iterdir(), *makefile.glob("gen/bin/*/*")):
        call(
            "adb", "push", file, "/vendor/lib/rfsa/adsp" if "skel" in file.name else "/data/local/tmp", **env
        )
    program = "LD_LIBRARY_PATH=/data/local/tmp /data/local/tmp/hexagon_graph_execution"
    call("adb", "shell", program, f"--gtest_filter={CASE}", **env)


def many_repeats(folder: Path, env: dict[str, str]) -> Row:
    lines = "[==========] Running 1 test.", "[ RUN      ] A.B", "[       OK ] A.B", "[==========] 1 test ran."
    script(folder / "quick", "\n".join(f"echo '{line}'" for line in lines))
    (folder / "quick.toml").write_text(
        'push = [{ file = "quick", to = "/data" }]\ntest = [{ name = "quick", program = "/data/quick" }]\n'
    )
    ours, peer = medians(
        lambda: call(
            TFRIG, "build-hexagon", "--recipe", "quick.toml", "--device", "adb", "-c", "1000", **env
        ),
        lambda: call("sh", "-ec", "for i in $(seq 1000); do adb shell /data/quick; done", **env),
        rounds=1,
    )
    return Row("build-hexagon -c 1000", ours, "a bare loop of adb shell", peer, note="adb's time")


def rows(folder: Path) -> Iterator[Row]:
    with running_rig() as rig, serving(folder / "served") as server:
        sign(rig.attach())
        rig.adb("remount")
        # A tree each, since the original's rebuild is a change that tfrig would notice.
        ours, theirs = (VendorTrees(folder / name, server, googletest=True) for name in ("ours", "theirs"))
        env = rig.env | ours.env | {"TFRIG_CACHE_DIR": str(folder / "cache")}
        versions = itertools.count(1)

        def run(*flags: str) -> None:
            call(TFRIG, "build-hexagon", *ours.flags, *flags, **env)

        def edit_and_run() -> None:
            ours.set_version(next(versions))
            run()

        def original() -> None:
            clean_and_rebuild(folder, theirs, rig.env | theirs.env)

        run()
        same, edited, afresh, peer = medians(run, edit_and_run, lambda: run("--rebuild"), original)
        name, note = "clean and rebuild", "stand-in trees with googletest; real adbd"
        yield Row("build-hexagon, nothing changed", same, name, peer, 10, note)
        yield Row("build-hexagon, one DSP source changed", edited, name, peer, 2, note)
        yield Row("build-hexagon --rebuild", afresh, name, peer, note="the compiler's time")

        for number in range(20_000):
            source = ours.tf / f"tensorflow/more/{number // 50}/{number}.h"
            source.parent.mkdir(parents=True, exist_ok=True)
            source.touch()
        run()
        yield Row("build-hexagon, nothing changed among 20,000 files", *medians(run, rounds=3))
        yield many_repeats(folder, rig.env)

    yield Row(
        "build-hexagon, the sample from nothing",
        *medians(lambda: call(TFRIG, "build-hexagon", "--rebuild"), rounds=3),
    )
    yield Row("build-hexagon, the sample again", *medians(lambda: call(TFRIG, "build-hexagon")))
    script(
        folder / "loud", "yes 'one line of a test that logs every tensor on the CPU' | head -c 1G; echo done"
    )
    (folder / "loud.toml").write_text(
        'push = [{ file = "loud", to = "/t" }]\n'
        'test = [{ name = "loud", program = "/t/loud", gtest = false, evidence = ["done$"] }]\n'
    )
    loud = medians(lambda: call(TFRIG, "build-hexagon", "--recipe", "loud.toml"), rounds=1)
    yield Row("build-hexagon, a test that prints 1 GB", *loud)
