"""Make other people's text safe to show."""

import re

# Everything between the scheme and the host: a token can stand in the user's place too.
CREDENTIALS = r"://(?!git@)([^/\s\"'<>]{1,4096})@"
_TERMINAL_CODES = r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"


def redact(text: str) -> str:
    return re.sub(CREDENTIALS, "://****@", text) if "://" in text else text


def printable(text: str) -> str:
    """Without credentials, and without characters that steer a terminal or break XML."""
    return redact(text if text.isprintable() else re.sub(_TERMINAL_CODES, "", text))


def inert(text: str) -> str:
    """Printable, and with nothing that a CI runner would obey as a workflow command."""
    text = printable(text).replace("##[", "## [").replace("##vso[", "## vso[")
    return re.sub(r"(?m)^([^\S\n]*)::", r"\1: :", text) if "::" in text else text


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
