"""The `diverge` job."""

import time
from contextlib import ExitStack
from pathlib import Path

from tfrig.core import console, files
from tfrig.core.errors import UsageError
from tfrig.core.options import Options
from tfrig.core.parallel import parallel
from tfrig.core.results import Report
from tfrig.core.text import count
from tfrig.models import arrays, formats, runtimes
from tfrig.models.diverge import verdict
from tfrig.models.diverge.compare import Tolerance
from tfrig.models.diverge.search import Search
from tfrig.models.model import Model, Values
from tfrig.models.tflite.model import LiteModel


def diverge(
    path: Path,
    reference: str,
    candidate: str,
    inputs: Path | None,
    graph: str | None,
    tolerance: Tolerance,
    options: Options,
) -> Report | None:
    suffix = formats.format_of(path)
    if suffix == formats.SPEC:
        raise UsageError(
            "`diverge` does not take NNAPI specs.", "Give a .tflite or .pb file, or use `slice`."
        )
    pair = [runtimes.named(name, suffix) for name in (reference, candidate)]
    lite = LiteModel(path, graph) if suffix == formats.LITE else None
    values = _inputs(lite, inputs) if lite else {}  # bad input shows before anything is built
    if not lite:
        arrays.check_file(inputs)
    if options.dry_run:
        tool = [] if lite else [formats.graph_tool(pair)]
        for line in dict.fromkeys(line for runtime in (*tool, *pair) for line in runtime.plan()):
            console.say(line)
        console.say(f"# run each operation of {path}, and then all of it, on both")
        return None
    folder = files.run_folder("diverge")
    with ExitStack() as stack:
        for role, runtime in zip(("reference", "candidate"), pair, strict=True):
            stack.enter_context(runtime.opened(folder / f"{role}.log", options.timeout))
        parallel(lambda runtime: runtime.start(), pair, options.jobs)
        model = lite or formats.open_frozen(path, graph, pair, stack, folder, options.timeout)
        start = time.monotonic()
        search = Search(
            model, pair[0], pair[1], values if lite else _inputs(model, inputs), tolerance, options.jobs
        )
        with console.step(f"Trying {count(len(model.graph.nodes), 'operation')}"):
            search.run()
    return verdict.report(search, folder, time.monotonic() - start)


def _inputs(model: Model, file: Path | None) -> Values:
    graph = model.graph
    if not graph.nodes or not graph.outputs:
        raise UsageError(f"The model {model.path} computes nothing.", "Is it the right file?")
    return arrays.inputs_for([model.tensors[name] for name in graph.inputs], graph.inputs, file)
