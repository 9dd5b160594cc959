"""The flags of pytest-benchmark and CodSpeed, as a project's own `conftest.py` sees them under ours.

Many suites collect their benchmarks only under `--benchmark-only` or `--codspeed`. So those flags read as given.
But they would make such a suite drop its ordinary tests. So wherever a file or a test that is no benchmark is
concerned, the project's hooks are asked again with the flags taken away.
"""

import contextlib
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from pytest_maremark.runner.items.kinds import is_benchmark

from .stand_ins import reads_their_flags

_PRETENDED_ARGUMENTS = ["--benchmark-only", "--codspeed"]
_PRETENDED_OPTIONS = {"benchmark_only": True, "codspeed": True, "benchmark_skip": False, "benchmark_disable": False}


class BenchmarkFlags:
    """A plugin that pretends that the flags were given, both in `sys.argv` and among pytest's options."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._flags_are_hidden = False
        real_argv = sys.argv
        sys.argv = [*real_argv, *_PRETENDED_ARGUMENTS]
        config.add_cleanup(lambda: setattr(sys, "argv", real_argv))

    def give(self) -> None:
        """Sets the flags among pytest's options. It must be called once those have been parsed."""
        vars(self.config.option).update(_PRETENDED_OPTIONS)

    @contextlib.contextmanager
    def _hiding_the_flags(self) -> Iterator[None]:
        other_arguments = [argument for argument in sys.argv if argument not in _PRETENDED_ARGUMENTS]
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(sys, "argv", other_arguments)
            monkeypatch.setattr(self, "_flags_are_hidden", True)
            monkeypatch.setattr(self.config.option, "benchmark_only", False)
            monkeypatch.setattr(self.config.option, "codspeed", False)
            yield

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        """Ignores a path only if the other plugins ignore it both with the flags and without them."""
        is_ignored = yield
        if not is_ignored or self._flags_are_hidden:
            return is_ignored
        with self._hiding_the_flags():
            hooks = self._session.gethookproxy(collection_path.parent)
            is_still_ignored: bool | None = hooks.pytest_ignore_collect(
                collection_path=collection_path, config=self.config
            )
        return is_still_ignored

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        """Lets the other plugins choose among the benchmarks with the flags, and among the other tests without them."""
        hook = self.config.hook.pytest_collection_modifyitems
        if self._flags_are_hidden:  # This is the second call, which is made below.
            return (yield)
        if not any(reads_their_flags(implementation.plugin) for implementation in hook.get_hookimpls()):
            return (yield)
        other_tests = [item for item in items if not is_benchmark(item)]
        items[:] = [item for item in items if is_benchmark(item)]
        yield
        with self._hiding_the_flags():
            hook(session=session, config=self.config, items=other_tests)
        items += other_tests

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Runs every test that is no benchmark without the flags."""
        if is_benchmark(item):
            return (yield)
        with self._hiding_the_flags():
            return (yield)
