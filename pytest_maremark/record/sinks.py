"""Places for events to go. `JsonlSink` is the one writer of record files, and users may use any of them in a hook.

An *event* is one line of a record, as an object. `events/` defines their types.
"""

from collections import Counter
from pathlib import Path
from typing import IO, Protocol

import msgspec

from pytest_maremark.errors import CannotRun, MaremarkError, cannot_write

from .events import Event, Summary


class Sink(Protocol):
    """Anything that takes events, one at a time."""

    def emit(self, event: Event) -> None: ...


def _as_json_line(event: Event) -> bytes:
    return msgspec.json.encode(event) + b"\n"


class MemorySink:
    """Keeps the events in the list `events`."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def emit(self, event: Event) -> None:
        self.events.append(event)


class StreamSink:
    """Writes each event as one line of JSON to an open text stream, and flushes it."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def emit(self, event: Event) -> None:
        self._stream.write(_as_json_line(event).decode())
        self._stream.flush()


class TeeSink:
    """Passes each event on to several sinks, in the order in which they are given."""

    def __init__(self, *sinks: Sink) -> None:
        self._sinks = sinks

    def emit(self, event: Event) -> None:
        for sink in self._sinks:
            sink.emit(event)


class JsonlSink:
    """Writes each event as one line of JSON to a new file. Nothing is buffered, so a killed run keeps every line."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.counts: Counter[str] = Counter()
        """How many lines of each type have been written."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
        except OSError as error:
            if self.path.exists():
                raise MaremarkError(f"{path} already exists, and a record is never overwritten") from None
            raise cannot_write(path, error) from None

    def emit(self, event: Event) -> None:
        unwritten = _as_json_line(event)
        try:
            while unwritten:  # An unbuffered file may take only a part of what it is given.
                written_bytes = self._file.write(unwritten)
                unwritten = unwritten[written_bytes:]
        except OSError as error:
            raise CannotRun(f"{self.path}: cannot be written: {error.strerror}") from None
        self.counts[event.type] += 1

    def summary(self, run_id: str, stopped_by: str = "") -> Summary:
        """Returns the line that closes what was written so far. If the run did not finish, `stopped_by` says why."""
        return Summary(run_id=run_id, complete=not stopped_by, reason=stopped_by, counts=dict(self.counts))

    def close(self) -> None:
        self._file.close()
