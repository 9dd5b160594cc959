"""Places for events to go. `JsonlSink` is the one writer of record files."""

from collections import Counter
from pathlib import Path
from typing import IO, Protocol

import msgspec

from pytest_maremark.errors import CannotRun, MaremarkError, cannot_write

from .events import Event, Summary


class Sink(Protocol):
    def emit(self, event: Event) -> None: ...


def _line(event: Event) -> bytes:
    return msgspec.json.encode(event) + b"\n"


class MemorySink:
    def __init__(self) -> None:
        self.events: list[Event] = []

    def emit(self, event: Event) -> None:
        self.events.append(event)


class StreamSink:
    """One line of JSON for each event, to an open text stream."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def emit(self, event: Event) -> None:
        self._stream.write(_line(event).decode())
        self._stream.flush()


class TeeSink:
    def __init__(self, *sinks: Sink) -> None:
        self._sinks = sinks

    def emit(self, event: Event) -> None:
        for sink in self._sinks:
            sink.emit(event)


class JsonlSink:
    """Appends to a new file, unbuffered, so that a killed run keeps every line."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.counts: Counter[str] = Counter()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
        except OSError as error:
            if self.path.exists():
                raise MaremarkError(f"{path} already exists, and a record is never overwritten") from None
            raise cannot_write(path, error) from None

    def emit(self, event: Event) -> None:
        unwritten = _line(event)
        try:
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            raise CannotRun(f"{self.path}: cannot be written: {error.strerror}") from None
        self.counts[event.type] += 1

    def summary(self, run_id: str, stopped_by: str = "") -> Summary:
        """The line that closes what was written so far."""
        return Summary(run_id=run_id, complete=not stopped_by, reason=stopped_by, counts=dict(self.counts))

    def close(self) -> None:
        self._file.close()
