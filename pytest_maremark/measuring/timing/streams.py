"""Standard streams that outlive a benchmark which closes them, as a command's `main` may."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any


class _Unclosable:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.write, self.flush, self.close = stream.write, stream.flush, stream.flush

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __enter__(self) -> "_Unclosable":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    @functools.cached_property
    def buffer(self) -> "_Unclosable":
        return _Unclosable(self._stream.buffer)

    def detach(self) -> "_Unclosable":
        return self.buffer


@contextlib.contextmanager
def kept_open(output: Any, errors: Any) -> Iterator[None]:
    """These become `sys.stdout` and `sys.stderr`."""
    with contextlib.redirect_stdout(_Unclosable(output)), contextlib.redirect_stderr(_Unclosable(errors)):
        yield
