"""Results whose work is done only when they are read: generators, asynchronous ones, `map` and the like.

Such a result is read to its end inside the timer, or else the call would seem to cost nothing. The first call's result
is read by `Drained`, which keeps the items and finds out whether there is an end. The timed region reads later ones
with `consume`, `head` and `listed`. All of this is timed, so it makes as few calls as it can.
"""

import collections
import itertools
import sys
import types
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from pytest_maremark import system

HEAD = 100
"""Of an endless result, this many items are timed and compared."""
MAX_ITEMS = 10_000_000
"""A result with more items than this counts as endless."""
MAX_BYTES = 256 * 2**20
"""So does one whose items seem to take more memory than this."""
MAX_SECONDS = 5
"""So does one that takes longer than this to read."""
_ITEMS_TO_CHUNK = 64
"""A chunk is one of this many parts of the items so far, so that those limits are checked seldom, yet in time."""


def is_lazy(value: object) -> bool:
    """Whether this is a generator or another built-in iterator. A file or a cursor is not: it is useful unread."""
    return isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")


def is_async_lazy(value: object) -> bool:
    return isinstance(value, types.AsyncGeneratorType)


@dataclass
class Drained:
    """The items of a lazy result, once `drain` or `drain_async` has read them."""

    source: Any
    known_endless: bool = False
    """Whether an earlier call has shown that there is no end, so that little more than `HEAD` items need be read."""
    items: list[Any] = field(default_factory=list)
    endless: bool = False
    _estimated_bytes: int = 0
    _began: float = field(default_factory=system.seconds)

    def drain(self) -> "Drained":
        """Reads the source until it ends or counts as endless."""
        while not self.endless:
            chunk_size = max(HEAD + 1, len(self.items) // _ITEMS_TO_CHUNK)
            chunk = list(itertools.islice(self.source, chunk_size))
            if not chunk:
                break
            self._add_chunk(chunk)
        return self

    async def drain_async(self) -> "Drained":
        """Does the same for an asynchronous generator."""
        async for item in self.source:
            self._add_chunk([item])
            if self.endless:
                break
        return self

    def _add_chunk(self, chunk: list[Any]) -> None:
        self.items += chunk
        self._estimated_bytes += sys.getsizeof(chunk[-1], 0) * len(chunk)
        is_too_large = len(self.items) > MAX_ITEMS or self._estimated_bytes > MAX_BYTES
        is_past_a_limit = is_too_large or system.seconds() - self._began > MAX_SECONDS
        self.endless = len(self.items) > HEAD and (self.known_endless or is_past_a_limit)

    @property
    def compared(self) -> list[Any]:
        """The items that stand for the result when it is compared with another."""
        return self.items[:HEAD] if self.endless else self.items

    def again(self) -> Iterator[Any] | AsyncIterator[Any]:
        """Returns a generator for the test, which yields all the items as if none had been read."""
        if is_async_lazy(self.source):
            return self._again_async()
        # The chain is wrapped so that the test gets a true generator, with `close` and `send`.
        return (item for item in itertools.chain(self.items, self.source))

    async def _again_async(self) -> AsyncIterator[Any]:
        for item in self.items:
            yield item
        async for item in self.source:
            yield item


def consume(result: Iterator[Any]) -> None:
    """Reads an iterator to its end at the speed of C, and keeps nothing."""
    collections.deque(result, maxlen=0)


def head(result: Iterator[Any]) -> Iterator[Any]:
    """Cuts an endless iterator down to the items that are timed."""
    return itertools.islice(result, HEAD)


async def listed(result: Any, limit: int | None) -> list[Any]:
    """Returns the items of an asynchronous generator. With a limit, it closes the generator after so many."""
    items = []
    async for item in result:
        items.append(item)
        if len(items) == limit:
            await result.aclose()
    return items
