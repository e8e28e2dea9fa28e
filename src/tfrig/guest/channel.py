"""The guest's end of a `Worker`: one JSON value a line, in each direction."""

import json
import os
from typing import Any, Iterator


class Channel:
    """Takes over stdin and stdout. Make it before importing anything that prints."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def __iter__(self) -> Iterator[Any]:
        return (json.loads(line.decode()) for line in self._requests)

    def send(self, reply: Any) -> None:
        self._replies.write(json.dumps(reply).encode() + b"\n")
        self._replies.flush()

    def close(self) -> None:
        self._requests.close()
        self._replies.close()
