"""Find the files that say how a tree is built. make rebuilds nothing when a flag in one of them changes."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path

from tfrig.hexagon.recipe import Tree

_MAKEFILE = re.compile(r"(^|/)(GNUm|[Mm])akefile[^/]*$|\.(mk|mak|min)$")
_INCLUDE = re.compile(r"(?m)^ *[-s]?include[ \t]+((?:\\\n|[^#\n])*)")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")


def read(tree: Tree, sources: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """The text of each makefile and build script, and of all that they include, by its path.

    `sources` gives the original of each file in the tree.
    """
    known = {**os.environ, **env, **dict(word.split("=", 1) for word in tree.command if "=" in word)}

    def named(words: Iterable[str]) -> set[str]:
        places = {
            os.path.abspath(tree.folder / _REFERENCE.sub(lambda one: known.get(one[1], one[0]), word))
            for word in words
        }
        # Inside the tree, the last part must do: only make knows its folder and its own variables.
        names = set(map(os.path.basename, places))
        inside = {path for name, path in sources.items() if name.rpartition("/")[2] in names}
        return inside | {
            one for one in places if os.path.isfile(one) and tree.folder not in Path(one).parents
        }

    paths = {path for name, path in sources.items() if _MAKEFILE.search(name)} | named(
        word
        for before, word in pairwise(("", *tree.command))
        if before == "-f" or word.startswith("./") or word.endswith(".sh")
    )
    texts: dict[str, str] = {}
    while paths := paths - texts.keys():
        texts |= {path: Path(path).read_text(errors="replace") for path in sorted(paths)}
        paths = named(" ".join(line for path in paths for line in _INCLUDE.findall(texts[path])).split())
    return texts
