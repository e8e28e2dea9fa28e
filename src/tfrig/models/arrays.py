"""A model's inputs, from the user's file or a seeded generator; and `.npz` files."""

import io
import math
import wave
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tfrig.core.errors import UsageError, suggestion
from tfrig.models.model import Array, Tensor, Values

SEED = 7
MOST_RANDOM = 2**30  # elements of one input
_SAMPLE_RATE = 16000
_FORMS = "Give an .npz file keyed by input name; or, for a model with one input, an .npy file."


def inputs_for(tensors: Sequence[Tensor], needed: Collection[str], file: Path | None) -> dict[str, Array]:
    """`tensors` are all of the model's inputs, so that each gets the same values in any slice."""
    if file is None:
        generator = np.random.RandomState(SEED)
        wanted = (tensor for tensor in tensors if tensor.name in needed or not _obstacle(tensor))
        return {tensor.name: _random(tensor, generator) for tensor in wanted}
    known = {tensor.alias: tensor for tensor in tensors if tensor.alias} | {one.name: one for one in tensors}
    stored = _load(file)
    if not isinstance(stored, dict):
        if len(tensors) != 1:
            names = ", ".join(tensor.name for tensor in tensors) or "none"
            raise UsageError(f"{file} holds one array, but the model's inputs are: {names}.", _FORMS)
        stored = {tensors[0].name: stored}
    values = {}
    for key, value in stored.items():
        if key not in known:
            raise UsageError(f"{file} has {key!r}, which is no input of the model.", suggestion(key, known))
        if known[key].name in values:
            raise UsageError(f"{file} has the input {known[key].name!r} under two names.", "Keep one.")
        values[known[key].name] = _checked(known[key], value, file)
    if missing := [name for name in needed if name not in values]:
        raise UsageError(f"{file} lacks the input {', '.join(map(repr, missing))}.", _FORMS)
    return values


def check_file(file: Path | None) -> None:
    """Refuse an unreadable file before a runtime is built. Only the model can judge what it holds."""
    if file:
        _load(file)


def save(file: Path, values: Values) -> None:
    """Not `np.savez`, which takes a tensor named "file" for one of its own arguments."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)


def by_name(tensors: Sequence[Tensor], values: Sequence[Array]) -> dict[str, Array]:
    return {tensor.name: value for tensor, value in zip(tensors, values, strict=True)}


def _load(file: Path) -> Array | dict[str, Array]:
    try:
        with file.open("rb") as stream:
            if stream.read(4) not in (b"\x93NUM", b"PK\x03\x04", b"PK\x05\x06"):
                raise UsageError(f"{file} is neither an .npy nor an .npz file.", _FORMS)
            stream.seek(0)
            stored = np.load(stream)
            return stored if isinstance(stored, np.ndarray) else {k: np.asarray(v) for k, v in stored.items()}
    except (OSError, ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read the inputs {file}: {reason}.", _FORMS) from None


def _checked(tensor: Tensor, value: Array, file: Path) -> Array:
    where = f"The input {tensor.name!r} in {file}"
    if tensor.dtype == "bytes" and value.dtype.kind in "SU":
        value = np.char.encode(value) if value.dtype.kind == "U" else value
    elif value.dtype.name == tensor.dtype:
        value = value.astype(tensor.dtype, copy=False)  # in this machine's byte order
    else:
        remedy = "Quantise it first." if tensor.quantised else f'Convert it with .astype("{tensor.dtype}").'
        raise UsageError(f"{where} is {value.dtype.name}, but the model takes {tensor.dtype}.", remedy)
    if tensor.shape is not None:
        wanted = [None if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape)]
        if len(wanted) != value.ndim or any(
            w not in (None, n) for w, n in zip(wanted, value.shape, strict=True)
        ):
            problem = f"{where} has the shape {list(value.shape)}, but the model takes {wanted}."
            raise UsageError(problem, "Reshape it.")
    return value


def _obstacle(tensor: Tensor) -> str:
    """Why there can be no random values for it."""
    if tensor.wav:
        return ""
    if tensor.dtype in ("", "bytes"):
        return "its type is no number that NumPy has"
    if tensor.shape is None:
        return "its shape is unknown"
    sound = min(tensor.shape, default=0) >= 0 and math.prod(tensor.shape) <= MOST_RANDOM
    return "" if sound else f"its shape {list(tensor.shape)} is too large, or damaged"


def _random(tensor: Tensor, generator: np.random.RandomState) -> Array:
    if obstacle := _obstacle(tensor):
        problem = f"Cannot make up values for the input {tensor.name!r}: {obstacle}."
        raise UsageError(problem, "Give them with --inputs.")
    if tensor.wav:
        return np.array(_noise(generator))
    dtype, shape = np.dtype(tensor.dtype), tensor.shape
    if dtype.kind in "fc":
        return np.asarray(generator.uniform(-1, 1, shape)).astype(dtype)
    if dtype.kind == "b" or dtype.itemsize > 2:  # wide integers are indexes, sizes or counts
        return np.asarray(generator.randint(0, 2 if dtype.kind == "b" else 4, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return np.asarray(generator.randint(limits.min, limits.max + 1, shape)).astype(dtype)


def _noise(generator: np.random.RandomState) -> bytes:
    """One second of it, as a WAV file."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(generator.randint(-(2**13), 2**13, _SAMPLE_RATE).astype("<i2").tobytes())
    return file.getvalue()
