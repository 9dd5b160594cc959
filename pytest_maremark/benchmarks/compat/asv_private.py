"""Every use of asv_runner, which is how asv itself finds and sets up a benchmark, and has no public interface.

A `case` in this file is asv_runner's object for one benchmark, set to one combination of its parameters.
"""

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
    """Makes a suite's folder importable as a package, as asv does. It does so once for each folder."""
    discovery.update_sys_path(str(folder))


class AsvBenchmark:
    """One function or method of a suite's module, with all its cases. For a function, `class_name` is empty."""

    def __init__(self, module: types.ModuleType, class_name: str, name: str) -> None:
        self.module = module
        self.class_name = class_name
        self.name = name
        self.prototype = self.instantiate()
        """This object is only asked about the benchmark, and never run. It is None if the function is no benchmark."""

    def instantiate(self) -> Any:
        """Returns asv_runner's object for it, on a new instance of its class, or None if it is no benchmark."""
        owner = getattr(self.module, self.class_name) if self.class_name else None
        function = getattr(owner or self.module, self.name)
        return discovery._get_benchmark(self.name, self.module, owner, function)

    def case(self, parameters: tuple[Any, ...], cached_value: Any) -> Any:
        """Returns a new case with these parameters, and with what `setup_cache` has returned."""
        case = self.instantiate()
        case._current_params = parameters
        case.set_cache(cached_value)
        return case

    @property
    def kind(self) -> str:
        """The prefix of its name, such as `time`, `timeraw`, `peakmem`, `mem` or `track`."""
        return type(self.prototype).__name__.removesuffix("Benchmark").lower()

    @property
    def param_names(self) -> list[str]:
        return list(self.prototype.param_names)

    @property
    def parameter_combinations(self) -> list[tuple[Any, ...]]:
        return list(itertools.product(*self.prototype._params))

    @property
    def cache_name(self) -> str:
        """This is the same for the benchmarks of a class that share a `setup_cache`, and is empty without one."""
        name = str(getattr(self.prototype._setup_cache, "__name__", ""))
        has_its_own_cache = hasattr(self.prototype.func, "setup_cache")
        return name + self.name if has_its_own_cache else name


def benchmarks_in(module: types.ModuleType) -> Iterator[AsvBenchmark]:
    """Yields the benchmarks among a module's public functions, and among the methods of its public classes."""
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        for candidate in _candidates_in(module, name, value):
            if candidate.prototype:
                yield candidate


def _candidates_in(module: types.ModuleType, name: str, value: object) -> Iterator[AsvBenchmark]:
    """Yields one attribute of a module if it is a function, or each of its methods if it is a concrete class."""
    if inspect.isfunction(value):
        yield AsvBenchmark(module, "", name)
    elif inspect.isclass(value) and not inspect.isabstract(value):
        for method_name, _ in inspect.getmembers(value, _is_function_or_method):
            yield AsvBenchmark(module, name, method_name)


def _is_function_or_method(value: object) -> bool:
    return inspect.isfunction(value) or inspect.ismethod(value)


def arguments_of(case: Any) -> tuple[Any, ...]:
    """Returns the arguments of the benchmark's function, which are any cached value and the parameters."""
    return tuple(case._build_params())


def has_a_setup(case: Any) -> bool:
    return bool(case._setups)


def raw_timer(case: Any, variables: dict[str, str]) -> Callable[[int], float]:
    """Returns a function that runs the code so many times in a fresh interpreter, and tells how long that took.

    That interpreter also gets these environment variables, unless the benchmark sets them itself.
    """
    timer = case._get_timer(*arguments_of(case))
    timer.env = variables | (timer.env or {})
    return timer.timeit  # type: ignore[no-any-return]
