"""The flags of pytest-benchmark and CodSpeed, as a project's own `conftest.py` sees them under ours.

Many suites collect their benchmarks only under `--benchmark-only` or `--codspeed`. So those flags read as given,
except where a test that is no benchmark is concerned, which they would drop.
"""

import contextlib
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from pytest_maremark.runner.items.kinds import is_benchmark

from .stand_ins import reads_their_flags

_ARGUMENTS = ["--benchmark-only", "--codspeed"]
_OPTIONS = {"benchmark_only": True, "codspeed": True, "benchmark_skip": False, "benchmark_disable": False}


class BenchmarkFlags:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._asking_again = False
        before = sys.argv
        sys.argv = [*before, *_ARGUMENTS]
        config.add_cleanup(lambda: setattr(sys, "argv", before))

    def give(self) -> None:
        """Once the options are parsed."""
        vars(self.config.option).update(_OPTIONS)

    @contextlib.contextmanager
    def _not_given(self) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [one for one in sys.argv if one not in _ARGUMENTS])
            patch.setattr(self, "_asking_again", True)
            for name in ("benchmark_only", "codspeed"):
                patch.setattr(self.config.option, name, False)
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        if not (ignored := (yield)) or self._asking_again:
            return ignored
        with self._not_given():
            hooks = self._session.gethookproxy(collection_path.parent)
            return hooks.pytest_ignore_collect(collection_path=collection_path, config=self.config)  # type: ignore[no-any-return]

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        hook = self.config.hook.pytest_collection_modifyitems
        if self._asking_again or not any(reads_their_flags(one.plugin) for one in hook.get_hookimpls()):
            return (yield)
        others = [item for item in items if not is_benchmark(item)]
        items[:] = filter(is_benchmark, items)
        yield
        with self._not_given():
            hook(session=session, config=self.config, items=others)
        items += others

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with contextlib.nullcontext() if is_benchmark(item) else self._not_given():
            return (yield)
