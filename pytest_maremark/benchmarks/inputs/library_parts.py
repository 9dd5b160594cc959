"""The parts of a snapshot for objects that are not taken apart: arrays, streams, iterators and libraries' collections.

Some of them can tell that their object has changed, but cannot undo it. They raise `CannotBePutBack`.

A *snapshot* saves a value so that it can be put back after a call, and a *part* saves one object in it (see
`parts.py`). An *outline* is a small summary of a value's public data.
"""

import contextlib
import copy
import gc
import io
import itertools
import operator
import queue
import types
from collections.abc import Iterator
from typing import Any

from .objects import differs_from_outline, outline_of
from .parts import CannotBePutBack, Change


class ArrayPart:
    """Saves the shape and the elements of a NumPy array."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._saved_copy = array.copy()

    def change(self) -> Change:
        is_reshaped = self._array.shape != self._saved_copy.shape
        return Change(loses_data=is_reshaped or self._array.tobytes() != self._saved_copy.tobytes())

    def put_back(self) -> None:
        if self._array.shape != self._saved_copy.shape:
            self._array.resize(self._saved_copy.shape, refcheck=False)
        self._array[...] = self._saved_copy


class StreamPart:
    """Saves the position of a stream that can be read again, and its content too if that is in memory.

    A stream that is read loses data, since the next call would find less of it. One that is written to only grows.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._saved_position = None
        with contextlib.suppress(OSError):  # A text file has no position while it is iterated.
            self._saved_position = stream.tell()
        is_in_memory = isinstance(stream, io.BytesIO | io.StringIO)
        self._saved_content = stream.getvalue() if is_in_memory else None

    def change(self) -> Change:
        if self._stream.closed:
            return Change(loses_data=True)
        if self._has_other_content():
            return Change(added=1, extends_data=bool(self._saved_content))
        has_moved = self._has_moved()
        # A file's content is not saved, so we cannot tell whether one that can be written to was read or written.
        may_have_been_written = self._saved_content is None and self._stream.writable()
        if not has_moved:
            return Change()
        return Change(overwritten=1, loses_data=not may_have_been_written)

    def _has_other_content(self) -> bool:
        return self._saved_content is not None and self._stream.getvalue() != self._saved_content

    def _has_moved(self) -> bool:
        had_a_position = self._saved_position is not None
        try:
            position = self._stream.tell()
        except OSError:  # The stream is being iterated.
            return had_a_position
        return had_a_position and position != self._saved_position

    def put_back(self) -> None:
        if self._stream.closed:
            raise CannotBePutBack("closes a file")
        if self._has_other_content():
            self._stream.seek(0)
            self._stream.truncate()
            self._stream.write(self._saved_content)
        if self._saved_position is not None:
            self._stream.seek(self._saved_position)


class IteratorPart:
    """Notices when an iterator has ended, since it cannot be rewound.

    One that goes on, such as a source of ids, serves each call alike, and counts as unchanged.
    """

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._unfinished: list[Iterator[Any]] = []
        """These had not ended. They include the inner iterators, since `map` and its kin end when those do."""
        pending = [iterator]
        while pending:
            current = pending.pop()
            if not _has_ended(current):
                self._unfinished.append(current)
            if isinstance(current, types.GeneratorType | itertools.cycle):
                continue  # These can go on after an iterator in them has ended.
            for inner in _objects_inside(current):
                if isinstance(inner, Iterator) and inner not in self._unfinished:
                    pending.append(inner)

    def change(self) -> Change:
        return Change(loses_data=any(_has_ended(iterator) for iterator in self._unfinished))

    def put_back(self) -> None:
        if self.change():
            raise CannotBePutBack("uses up an iterator")


def _objects_inside(iterator: Iterator[Any]) -> list[Any]:
    """Returns what an iterator refers to, directly or through a tuple, which is how `map` keeps its iterators."""
    referents = gc.get_referents(iterator)
    tuples = [referent for referent in referents if type(referent) is tuple]
    return referents + gc.get_referents(*tuples)


def _has_ended(iterator: Iterator[Any]) -> bool:
    """Tells without advancing the iterator. One that gives no hint of its length is taken to go on."""
    if isinstance(iterator, types.GeneratorType):
        return iterator.gi_frame is None
    return operator.length_hint(iterator, 1) == 0


class SimpleQueuePart:
    """Saves only the size of a queue, whose items cannot be read without taking them from a thread that waits."""

    def __init__(self, simple_queue: "queue.SimpleQueue[Any]") -> None:
        self._queue = simple_queue
        self._saved_size = simple_queue.qsize()

    def change(self) -> Change:
        return Change(loses_data=self._queue.qsize() < self._saved_size)

    def put_back(self) -> None:
        if self.change():
            raise CannotBePutBack("empties a SimpleQueue")


class CollectionPart:
    """Saves a deep copy of a library's collection, such as a data frame.

    The collection is judged by its public data, as an argument is. It is put back by replacing all its attributes.
    """

    def __init__(self, collection: Any) -> None:
        self._collection = collection
        self._saved_copy = copy.deepcopy(collection)
        self._saved_outline = outline_of(collection)
        self._was_seen_to_change = False

    def change(self) -> Change:
        differs = differs_from_outline(self._collection, self._saved_outline)
        if differs:
            self._was_seen_to_change = True
        return Change(loses_data=differs)

    def put_back(self) -> None:
        if not self._was_seen_to_change:
            return
        attributes = getattr(self._collection, "__dict__", None)
        if not attributes:
            raise CannotBePutBack(f"changes a {type(self._collection).__name__} in place")
        attributes.clear()
        attributes.update(vars(copy.deepcopy(self._saved_copy)))
