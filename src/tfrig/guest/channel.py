"""The guest's end of a `Worker`: one JSON value a line, in each direction."""

import json
import os
from typing import Any, Iterator

# Starts each reply. Whatever printed before the channel was made, such as a wrapper's banner, lacks it.
REPLY = b"\x1e"


class Channel:
    """Takes over stdin and stdout. Make it before importing anything that prints."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.dup(1)  # no buffer, so no lock that a fork could inherit
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def __iter__(self) -> Iterator[Any]:
        return (json.loads(line.decode()) for line in self._requests)

    def send(self, reply: Any) -> None:
        unsent = memoryview(REPLY + json.dumps(reply).encode() + b"\n")
        while unsent:
            unsent = unsent[os.write(self._replies, unsent) :]

    def close(self) -> None:
        self._requests.close()
        os.close(self._replies)
