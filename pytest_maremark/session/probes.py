"""Counts the calls and the changed lines of each changed function, with a probe in its code (before Python 3.12).

A tracer would make every test three times as slow. So each changed function is compiled by `probe_compiler.py`:
as *plain* code, and as *probed* code, which raises an audit event when it is called, and counts its changed lines. When
a changed module is imported, the probed code takes the place of the plain code.

A function is *disarmed* once its probe has fired often enough in a test. It then gets code that only counts lines,
which costs next to nothing and still shows a line that runs late. As soon as anything reads its `__code__`, it gets its
plain code, so a compiler such as Numba never sees a probe. Before the next test, `arm` gives it the probed code again.

`monitoring.py` has a class with the same name and methods for later versions of Python. `watch.py` uses either.

A *hit* is one call of a changed function, or one run of a changed line. The *barrier* keeps our exceptions from the
tests (see `faults.py`).
"""

import contextlib
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .codes import NOT_PYTHON, codes_in, live_functions, only_inspects, source_of_the_event
from .faults import Barrier
from .probe_compiler import LineCounter, compile_functions, with_counters
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


_MOST_CALLS = 100
"""Counting stops here in each test. That tells a busy test from a light one, and a probe takes a microsecond or two."""
_MOST_HITS_OF_A_LINE = 1000
"""A line is reported to have run at most this often, as it is by `monitoring.py`."""
_frame = sys._getframe


class _Probe(NamedTuple):
    """The three versions of one changed function's code."""

    function_id: str
    plain_code: CodeType
    probed_code: CodeType
    counting_code: CodeType
    counters: dict[int, LineCounter]
    """The counters in the probed code, by their lines."""


class FunctionWatch:
    """Notes which changed functions are called, and counts their calls and changed lines since the last `arm`."""

    def __init__(
        self,
        reached: set[str],
        functions_in: Callable[[str], tuple[bytes, dict[int, str]]],
        statements_in: Callable[[str], dict[int, str]],
        barrier: Barrier,
    ) -> None:
        """The id of each changed function that runs is added to `reached`.

        For a file, `functions_in` returns its source and the ids of its changed functions by their first lines.
        `statements_in` returns the lines to count, each with the id of its function.
        """
        self.handlers = {"object.__getattr__": self._on_read}
        """The owner must install these handlers of audit events."""
        self.watched: set[str] = set()
        """The ids of the functions whose calls can be seen."""
        self._reached = reached
        self._functions_in = functions_in
        self._statements_in = statements_in
        self._probes_by_file: dict[str, dict[CodeType, _Probe]] = {}
        """The probes of each file, by their plain code. Any equal code finds them, such as that from a .pyc file."""

        self._probes_by_counting_code: dict[int, _Probe] = {}
        # The key of these three is the identity of the probed code.
        self._probes: dict[int, _Probe] = {}
        self._call_counts: dict[int, int] = {}
        self._live_functions: dict[int, list[FunctionType]] = {}

        self._counter_baselines: dict[LineCounter, int] = {}
        """What each counter would return if the project had not called it since it was last read."""
        self._disarmed: list[tuple[FunctionType, _Probe]] = []
        self._unprobed_files: set[str] = set()
        """These modules ran without their probes, so their functions must be searched for in the heap."""
        self._has_new_functions = False
        self._real_get_code = SourceFileLoader.get_code
        self._probe_imports(barrier)

    def _probe_imports(self, barrier: Barrier) -> None:
        """Has Python's own loader put the probes into each changed module that it imports, until `stop`."""
        real_get_code = self._real_get_code

        def get_probed_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            __tracebackhide__ = True
            code = real_get_code(loader, fullname)
            with barrier:
                # Any other caller may mean to store the code, or to read it.
                is_for_an_import = _frame(1).f_code.co_name == "exec_module"
                if code and is_for_an_import:
                    return self._with_probes(code, self._probes_for(code.co_filename))
            return code

        SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign, assignment]

    def stop(self) -> None:
        SourceFileLoader.get_code = self._real_get_code  # type: ignore[method-assign]

    def _probes_for(self, file: str) -> dict[CodeType, _Probe]:
        """Returns the probes of a file's changed functions, by their plain code. They are compiled only once."""
        if file in self._probes_by_file:
            return self._probes_by_file[file]
        source, ids_by_first_line = self._functions_in(file)
        self._probes_by_file[file] = {}
        if ids_by_first_line:
            # Python 3.11's parser can fail while another thread uses it. The functions then count as unseen.
            with contextlib.suppress(*NOT_PYTHON, SystemError):
                plain_codes = compile_functions(source, file, ids_by_first_line, counted_lines=None)
                lines = self._statements_in(file)
                probed_codes = compile_functions(source, file, ids_by_first_line, lines)
                counting_codes = plain_codes
                if lines:
                    counting_codes = compile_functions(source, file, ids_by_first_line, lines, has_probes=False)
                for (first_line, name), plain_code in plain_codes.items():
                    counters: dict[int, LineCounter] = {}
                    probed_code = with_counters(probed_codes[first_line, name], counters)
                    counting_code = with_counters(counting_codes[first_line, name], counters)
                    probe = _Probe(ids_by_first_line[first_line], plain_code, probed_code, counting_code, counters)
                    self._probes_by_file[file][plain_code] = probe
                    self._probes_by_counting_code[id(counting_code)] = probe
                    self._probes[id(probed_code)] = probe
        return self._probes_by_file[file]

    def _with_probes(self, code: CodeType, probes: dict[CodeType, _Probe]) -> CodeType:
        """Returns the code, in which each changed function has its probed code.

        A function that another tool has rewritten equals no plain code, and is left alone.
        """
        if not probes:
            return code
        if code in probes:
            probe = probes[code]
            self.watched.add(probe.function_id)
            return probe.probed_code
        constants = []
        for constant in code.co_consts:
            is_nested_code = type(constant) is CodeType
            constants.append(self._with_probes(constant, probes) if is_nested_code else constant)
        return code.replace(co_consts=tuple(constants))

    def note_loaded(self, file: str) -> None:
        """Notes a changed module. Unless `about_to_run` finds its probes, it gets them at the next `arm`."""
        self._unprobed_files.add(file)

    def about_to_run(self, module: CodeType) -> None:
        """Notes the code of a changed module that is being imported, and which will make new functions."""
        self._live_functions.clear()
        self._has_new_functions = True
        has_probes = any(id(code) in self._probes for code in codes_in(module))
        if has_probes:
            self._unprobed_files.discard(module.co_filename)
        else:
            # Another loader made this code. It gets its probes only before the next test, and may run unseen till then.
            _, ids_by_first_line = self._functions_in(module.co_filename)
            self._reached.update(ids_by_first_line.values())

    def _on_read(self, arguments: tuple[Any, ...]) -> None:
        """Handles a read of `__code__`, which is either a read of a probed function's code, or a probe that fires.

        This runs inside the project's functions, and `source_of_the_event` counts frames. So it stays in one piece.
        """
        attribute = arguments[1]
        if attribute != "__code__":
            return
        reader = source_of_the_event()
        if only_inspects(reader):
            return

        function = arguments[0]
        identity = id(function.__code__)
        probe_of_the_function = self._probes.get(identity) or self._probes_by_counting_code.get(identity)
        if probe_of_the_function is not None:
            # The reader may run the code unseen, so the function counts as called.
            self._disarm(probe_of_the_function, [function], probe_of_the_function.plain_code)
            return

        identity = id(reader)
        fired_probe = self._probes.get(identity)
        if fired_probe is None:
            return
        self._reached.add(fired_probe.function_id)
        count = self._call_counts.get(identity, 0) + 1
        self._call_counts[identity] = count
        if count >= _MOST_CALLS or not fired_probe.counters:
            self._disarm(fired_probe, self._functions_with(fired_probe), fired_probe.counting_code)

    def _disarm(self, probe: _Probe, functions: list[FunctionType], code: CodeType) -> None:
        """Counts the probe's function as reached, and gives these functions this code until the next `arm`."""
        self._reached.add(probe.function_id)
        for function in functions:
            if function.__code__ is probe.probed_code or function.__code__ is probe.counting_code:
                function.__code__ = code
                self._disarmed.append((function, probe))

    def _functions_with(self, probe: _Probe) -> list[FunctionType]:
        """Returns the function objects that were found with the probe's code."""
        identity = id(probe.probed_code)
        if identity not in self._live_functions:
            self._find_live_functions()
        return self._live_functions.setdefault(identity, [])

    def _find_live_functions(self) -> None:
        """Searches the heap for the functions that have probed code.

        That takes time and memory. So one search serves all probes, and `arm` makes it between tests where it can.
        """
        functions: dict[int, list[FunctionType]] = {}
        for function, code in live_functions():
            if id(code) in self._probes:
                functions.setdefault(id(code), []).append(function)
        self._live_functions.update(functions)

    def hits(self) -> dict[str, int]:
        """Returns the counts since the last `arm`, by the id of a function, or by `id:line`.

        This resets the counts of the lines.
        """
        hits = {}
        # The dictionary is copied, since other threads may still be counting.
        for identity, call_count in list(self._call_counts.items()):
            probe = self._probes[identity]
            hits[probe.function_id] = call_count
            for line, counter in probe.counters.items():
                line_count = self._take_count(counter)
                if line_count:
                    hits[f"{probe.function_id}:{line}"] = min(line_count, _MOST_HITS_OF_A_LINE)
        return hits

    def _take_count(self, counter: LineCounter) -> int:
        """Returns how often the project has called the counter since it was last read."""
        total = counter()
        baseline = self._counter_baselines.get(counter, 0)
        self._counter_baselines[counter] = total + 1  # Reading the counter is a call too.
        return total - baseline

    def arm(self) -> None:
        """Starts the counts afresh, and gives all changed functions their probed code, as for the next test."""
        if self._call_counts:
            self.hits()  # This drops the counts of lines that no test has asked for.
            self._call_counts.clear()
        if self._unprobed_files:
            self._adopt_unprobed_functions()
        while self._disarmed:
            function, probe = self._disarmed.pop()
            # Otherwise a test or a tool has given it other code.
            if function.__code__ in (probe.plain_code, probe.counting_code):
                function.__code__ = probe.probed_code
        if self._has_new_functions and self._probes:
            self._has_new_functions = False
            self._find_live_functions()

    def _adopt_unprobed_functions(self) -> None:
        """Finds the changed functions of the modules that ran without probes, and lists them as disarmed."""
        files = {file for file in self._unprobed_files if self._probes_for(file)}
        self._unprobed_files = set()
        if not files:
            return
        self._has_new_functions = True
        for function, code in live_functions():
            if code.co_filename not in files:
                continue
            probe = self._probes_by_file[code.co_filename].get(code)
            if probe is not None:
                self.watched.add(probe.function_id)
                self._disarmed.append((function, probe))
