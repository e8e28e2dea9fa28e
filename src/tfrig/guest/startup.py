"""Runs at the start of every Python in the store, as `_tfrig_startup`: keep the store's bytecode.

Containers often set PYTHONDONTWRITEBYTECODE, and so does tfrig for the sake of the user's own files.
Without bytecode, each import of TensorFlow takes four times as long.
"""

import os
import sys
from importlib.machinery import SourceFileLoader

_STORE = os.path.normpath(os.path.join(__file__, *[os.pardir] * 5)) + os.sep
_get_code = SourceFileLoader.get_code


def _get_code_and_keep_it(loader: SourceFileLoader, name: str) -> object:
    if not (sys.dont_write_bytecode and loader.path.startswith(_STORE)):
        return _get_code(loader, name)
    sys.dont_write_bytecode = False
    try:
        return _get_code(loader, name)
    finally:
        sys.dont_write_bytecode = True


SourceFileLoader.get_code = _get_code_and_keep_it  # type: ignore[assignment, method-assign]
