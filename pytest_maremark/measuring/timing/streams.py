"""Standard streams that outlive a benchmark which closes them, as a command's `main` may."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any


class _Unclosable:
    """Stands in for a stream, and only flushes it where the stream itself would be closed or detached."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        # These are the stream's own bound methods, so that a timed call which prints pays for no frame of ours.
        self.write = stream.write
        self.flush = stream.flush
        self.close = stream.flush

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __enter__(self) -> "_Unclosable":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    @functools.cached_property
    def buffer(self) -> "_Unclosable":
        """The binary stream below, which is protected too, since a wrapper around it would close it."""
        return _Unclosable(self._stream.buffer)

    def detach(self) -> "_Unclosable":
        return self.buffer


@contextlib.contextmanager
def kept_open(output: Any, errors: Any) -> Iterator[None]:
    """Makes these streams `sys.stdout` and `sys.stderr` for the block, in a form that cannot be closed."""
    with contextlib.redirect_stdout(_Unclosable(output)), contextlib.redirect_stderr(_Unclosable(errors)):
        yield
