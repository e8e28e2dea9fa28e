"""The things that can run a model, and the RUNTIME argument that names one."""

import re
import shlex

from tfrig.core.errors import UsageError
from tfrig.models.runtimes.runtime import Runtime

_FORMS = (
    "Give litert, litert@VERSION or tf@RELEASE, then perhaps :ref or :builtin, then perhaps :arm64; "
    "or your own runner, as cmd:TEMPLATE or adb:TEMPLATE."
)
_MANAGED = r"(?:(litert)(?:@([^:]+))?|tf@([^:]+))(?::(ref|builtin))?(:arm64)?"
_PLACES = ("{model}", "{inputs}", "{outputs}")


def named(text: str, suffix: str) -> Runtime:
    """The runtime, not yet started, for a model of this format."""
    kind, _, template = text.partition(":")
    if kind == "cmd":
        from tfrig.models.runtimes.runner import HostRunner

        return HostRunner(text, _words(template), suffix)
    if kind == "adb":
        from tfrig.models.runtimes.device import DeviceRunner

        return DeviceRunner(text, _words(template), suffix)
    if text == "aosp":
        raise UsageError("The runtime aosp only serves `slice`, for NNAPI specs.", _FORMS)
    if not (parts := re.fullmatch(_MANAGED, text)):
        raise UsageError(f"{text!r} is not a runtime.", _FORMS)
    litert, version, release, kernels, arm64 = parts.groups("")
    if suffix == ".pb" and (litert or kernels):
        remedy = "Give tf@RELEASE, without :ref or :builtin; or your own runner."
        raise UsageError(f"{text} runs .tflite models, and this is a frozen graph.", remedy)

    from tfrig.models.runtimes import pythons
    from tfrig.models.runtimes.managed import Managed

    python = pythons.litert(version, bool(arm64)) if litert else pythons.tensorflow(release, bool(arm64))
    return Managed(text, python, litert or "tf", kernels, suffix)


def _words(template: str) -> list[str]:
    remedy = "It looks like this: 'cmd:./runner {model} {inputs} {outputs}'."
    try:
        words = shlex.split(template)
    except ValueError as error:
        raise UsageError(f"Cannot split the template {template!r}: {error}.", remedy) from None
    if missing := [place for place in _PLACES if place not in template]:
        raise UsageError(f"The template {template!r} lacks {' and '.join(missing)}.", remedy)
    return words
