"""Every use of asv_runner, which is how asv itself finds and sets up a benchmark, and has no public interface."""

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv_runner import discovery
from asv_runner.benchmarks.mark import SkipNotImplemented as SkipNotImplemented


@functools.cache
def make_importable(folder: Path) -> None:
    discovery.update_sys_path(str(folder))


class Found:
    """One benchmark of a module, with all its cases."""

    def __init__(self, module: types.ModuleType, class_name: str, name: str) -> None:
        self.module, self.class_name, self.name = module, class_name, name
        self.sample = self.anew()

    def anew(self) -> Any:
        """Returns asv_runner's object for it, on a new instance of its class, or None if it is no benchmark."""
        owner = getattr(self.module, self.class_name) if self.class_name else None
        return discovery._get_benchmark(self.name, self.module, owner, getattr(owner or self.module, self.name))

    def case(self, values: tuple[Any, ...], cache: Any) -> Any:
        benchmark = self.anew()
        benchmark._current_params = values
        benchmark.set_cache(cache)
        return benchmark

    @property
    def kind(self) -> str:
        """Such as `time`, `timeraw`, `peakmem`, `mem` or `track`."""
        return type(self.sample).__name__.removesuffix("Benchmark").lower()

    @property
    def param_names(self) -> list[str]:
        return list(self.sample.param_names)

    @property
    def cases(self) -> list[tuple[Any, ...]]:
        return list(itertools.product(*self.sample._params))

    @property
    def cache_name(self) -> str:
        return str(getattr(self.sample._setup_cache, "__name__", "")) + self.name * hasattr(
            self.sample.func, "setup_cache"
        )


def benchmarks_in(module: types.ModuleType) -> Iterator[Found]:
    for name, value in list(vars(module).items()):
        places = [("", name)] if inspect.isfunction(value) else []
        if inspect.isclass(value) and not inspect.isabstract(value):
            members = inspect.getmembers(value, lambda one: inspect.isfunction(one) or inspect.ismethod(one))
            places = [(name, member) for member, _ in members]
        found = (Found(module, *place) for place in places if not name.startswith("_"))
        yield from (one for one in found if one.sample)


def arguments_of(case: Any) -> tuple[Any, ...]:
    return tuple(case._build_params())


def has_a_setup(case: Any) -> bool:
    return bool(case._setups)


def raw_timer(case: Any) -> Callable[[int], float]:
    """Returns a function that runs the code so many times in a fresh interpreter, and tells how long that took."""
    return case._get_timer(*arguments_of(case)).timeit  # type: ignore[no-any-return]
