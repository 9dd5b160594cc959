"""Results whose work is done only when they are read: generators, async ones, `map` and the like."""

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
# Past any of these, a result counts as endless.
MAX_ITEMS, MAX_BYTES, MAX_SECONDS = 10_000_000, 256 * 2**20, 5


def is_lazy(value: object) -> bool:
    """Not files or cursors, which are useful unread."""
    return isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")


def is_async_lazy(value: object) -> bool:
    return isinstance(value, types.AsyncGeneratorType)


@dataclass
class Drained:
    source: Any
    known_endless: bool = False
    items: list[Any] = field(default_factory=list)
    endless: bool = False
    _bytes: int = 0
    _began: float = field(default_factory=system.seconds)

    def drain(self) -> "Drained":
        while not self.endless and (chunk := list(itertools.islice(self.source, self._chunk))):
            self._take(chunk)
        return self

    async def drain_async(self) -> "Drained":
        async for item in self.source:
            self._take([item])
            if self.endless:
                break
        return self

    @property
    def _chunk(self) -> int:
        return max(HEAD + 1, len(self.items) // 64)

    def _take(self, chunk: list[Any]) -> None:
        self.items += chunk
        self._bytes += sys.getsizeof(chunk[-1], 0) * len(chunk)
        large = len(self.items) > MAX_ITEMS or self._bytes > MAX_BYTES or system.seconds() - self._began > MAX_SECONDS
        self.endless = len(self.items) > HEAD and (self.known_endless or large)

    @property
    def compared(self) -> list[Any]:
        return self.items[:HEAD] if self.endless else self.items

    def again(self) -> Iterator[Any] | AsyncIterator[Any]:
        """For the test, as if nothing had been read."""
        return (
            self._again_async()
            if is_async_lazy(self.source)
            else (one for one in itertools.chain(self.items, self.source))
        )

    async def _again_async(self) -> AsyncIterator[Any]:
        for item in self.items:
            yield item
        async for item in self.source:
            yield item


def consume(result: Iterator[Any]) -> None:
    collections.deque(result, maxlen=0)


def head(result: Iterator[Any]) -> Iterator[Any]:
    return itertools.islice(result, HEAD)


async def listed(result: Any, limit: int | None) -> list[Any]:
    items = []
    async for item in result:
        items.append(item)
        if len(items) == limit:
            await result.aclose()
    return items
