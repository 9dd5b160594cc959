"""Before Python 3.12: counting the calls and changed lines of each changed function, with a probe in its code.

A tracer would make every test three times as slow. A function gets its own code back once its probe has fired often
enough, and also as soon as anything reads its `__code__`, so a compiler such as Numba never meets a probe.

Until then, a counter stands before each of its changed statements. That is a constant of the code, so it needs no name.
"""

import ast
import contextlib
import itertools
import sys
import warnings
from collections.abc import Callable, Container
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .codes import NOT_PYTHON, codes_in, live_functions, only_looks, source_of_the_event
from .faults import Barrier
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


# Reading a function's code raises an audit event, in any thread, and needs no name that a test could replace.
_PROBE = "(lambda: 0).__code__"
_COUNTER = "maremark counts line "
"""Begins a text that holds a counter's place until the code is compiled."""
_MOST_CALLS = 100
"""For each test. That tells a busy test from a light one, and a probe takes a microsecond or two."""
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_frame = sys._getframe


class _Probed(NamedTuple):
    name: str
    plain: CodeType
    probed: CodeType
    counters: dict[int, Callable[[], int]]
    """By line. Each returns how often it was called before."""


class FunctionWatch:
    def __init__(
        self,
        met: set[str],
        functions_in: Callable[[str], tuple[bytes, dict[int, str]]],
        statements_in: Callable[[str], dict[int, str]],
        barrier: Barrier,
    ) -> None:
        self.handlers = {"object.__getattr__": self._on_read}
        self.watched: set[str] = set()
        self._met, self._functions_in = met, functions_in
        self._statements_in = statements_in
        self._calls: dict[int, int] = {}
        """Since the last arming, by the identity of the probed code."""
        self._counted_before: dict[Callable[[], int], int] = {}
        self._by_plain: dict[str, dict[CodeType, _Probed]] = {}
        """For each file."""
        self._by_probed: dict[int, _Probed] = {}
        self._functions: dict[int, list[FunctionType]] = {}
        """Both by the identity of the probed code."""
        self._disarmed: list[tuple[FunctionType, _Probed]] = []
        self._not_probed: set[str] = set()
        self._has_new_functions = False
        self._get_code = get_code = SourceFileLoader.get_code

        def get_probed_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            __tracebackhide__ = True
            code = get_code(loader, fullname)
            with barrier:
                # Whoever else asks may mean to store the code, or to read it.
                is_import = _frame(1).f_code.co_name == "exec_module"
                if code and is_import:
                    return self._with_probes(code, self._probes_for(code.co_filename))
            return code

        SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign, assignment]

    def _probes_for(self, file: str) -> dict[CodeType, _Probed]:
        if file not in self._by_plain:
            source, names = self._functions_in(file)
            self._by_plain[file] = {}
            # Python 3.11's parser can fail while another thread uses it. The functions then count as unseen.
            with contextlib.suppress(*NOT_PYTHON, SystemError):
                plain = _functions_of(source, file, names, None) if names else {}
                probed = _functions_of(source, file, names, self._statements_in(file)) if names else {}
                for key, code in plain.items():
                    probe = _Probed(names[key[0]], code, *_with_counters(probed[key]))
                    self._by_plain[file][code] = self._by_probed[id(probe.probed)] = probe
        return self._by_plain[file]

    def _with_probes(self, code: CodeType, probes: dict[CodeType, _Probed]) -> CodeType:
        """A function that another tool has rewritten equals no plain one, and is left alone."""
        if not probes:
            return code
        if code in probes:
            self.watched.add(probes[code].name)
            return probes[code].probed
        constants = (self._with_probes(one, probes) if type(one) is CodeType else one for one in code.co_consts)
        return code.replace(co_consts=tuple(constants))

    def loaded(self, file: str) -> None:
        self._not_probed.add(file)

    def about_to_run(self, module: CodeType) -> None:
        self._functions.clear()
        self._has_new_functions = True
        if any(id(code) in self._by_probed for code in codes_in(module)):
            self._not_probed.discard(module.co_filename)
        else:  # another loader made it, so it gets its probes only before the next test
            self._met.update(self._functions_in(module.co_filename)[1].values())

    def _on_read(self, arguments: tuple[Any, ...]) -> None:
        if arguments[1] != "__code__" or only_looks(reader := source_of_the_event()):
            return
        if read := self._by_probed.get(id(arguments[0].__code__)):
            self._disarm(read, [arguments[0]])  # it may now be called unseen, so it counts as called
        elif fired := self._by_probed.get(id(reader)):
            self._met.add(fired.name)
            calls = self._calls[id(reader)] = self._calls.get(id(reader), 0) + 1
            if calls >= _MOST_CALLS or not fired.counters:
                self._disarm(fired, self._functions_with(fired))

    def hits(self) -> dict[str, int]:
        found = {}
        for identity, calls in list(self._calls.items()):
            probe = self._by_probed[identity]
            found[probe.name] = calls
            for line, counter in probe.counters.items():
                if count := self._read(counter):
                    found[f"{probe.name}:{line}"] = count
        return found

    def _read(self, counter: Callable[[], int]) -> int:
        """Returns its calls since it was last read. Reading it is a call too."""
        now, before = counter(), self._counted_before.get(counter, 0)
        self._counted_before[counter] = now + 1
        return now - before

    def _functions_with(self, probe: _Probed) -> list[FunctionType]:
        if id(probe.probed) not in self._functions:
            self._find_functions()
        return self._functions.setdefault(id(probe.probed), [])

    def _find_functions(self) -> None:
        """A search of the heap takes time and memory, so one serves all probes, between tests where that can be."""
        found: dict[int, list[FunctionType]] = {}
        for function, code in live_functions():
            if id(code) in self._by_probed:
                found.setdefault(id(code), []).append(function)
        self._functions |= found

    def _disarm(self, probe: _Probed, functions: list[FunctionType]) -> None:
        self._met.add(probe.name)
        for function in functions:
            if function.__code__ is probe.probed:
                function.__code__ = probe.plain
                self._disarmed.append((function, probe))

    def arm(self) -> None:
        if self._calls:
            self.hits()  # what no test has asked for is dropped
            self._calls.clear()
        if self._not_probed:
            files, self._not_probed = {file for file in self._not_probed if self._probes_for(file)}, set()
            self._has_new_functions |= bool(files)
            for function, code in live_functions() if files else ():
                if code.co_filename in files and (probe := self._by_plain[code.co_filename].get(code)):
                    self.watched.add(probe.name)
                    self._disarmed.append((function, probe))
        while self._disarmed:
            function, probe = self._disarmed.pop()
            if function.__code__ == probe.plain:  # else a test or a tool has given it other code
                function.__code__ = probe.probed
        if self._has_new_functions and self._by_probed:
            self._has_new_functions = False
            self._find_functions()

    def stop(self) -> None:
        SourceFileLoader.get_code = self._get_code  # type: ignore[method-assign]


def _functions_of(
    source: bytes, file: str, lines: dict[int, str], counted: Container[int] | None
) -> dict[tuple[int, str], CodeType]:
    """The code of the functions that begin at these lines, by line and name. With `counted`, it has probes."""
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
        for node in ast.walk(module) if counted is not None else ():
            if isinstance(node, _Function) and min(one.lineno for one in (node, *node.decorator_list)) in lines:
                _add_counters(node, counted or ())
                _add_probe(node)
        codes = codes_in(compile(module, file, "exec", dont_inherit=True))
    named = (code for code in codes if code.co_firstlineno in lines and not code.co_name.startswith("<"))
    return {(code.co_firstlineno, code.co_name): code for code in named}


def _add_counters(function: _Function, lines: Container[int]) -> None:
    """Each has the line of the statement that follows it, so that coverage sees the same lines."""
    holders: list[ast.AST] = [function]
    for holder in holders:
        holders += [*getattr(holder, "handlers", ()), *getattr(holder, "cases", ())]
        for part in ("body", "orelse", "finalbody"):
            block: list[ast.stmt] = getattr(holder, part, [])
            holders += [one for one in block if not isinstance(one, _Function | ast.ClassDef)]
            if first := next((one for one in block if one.lineno in lines), None):
                counter = ast.parse(f"{_COUNTER + str(first.lineno)!r}()").body[0]
                block.insert(block.index(first), ast.increment_lineno(counter, first.lineno - 1))


def _with_counters(code: CodeType) -> tuple[CodeType, dict[int, Callable[[], int]]]:
    counters: dict[int, Callable[[], int]] = {}
    constants = []
    for constant in code.co_consts:
        if type(constant) is str and constant.startswith(_COUNTER):
            constant = counters.setdefault(int(constant.removeprefix(_COUNTER)), itertools.count().__next__)
        constants.append(constant)
    return code.replace(co_consts=tuple(constants)), counters


def _add_probe(function: _Function) -> None:
    """On the first line of its first statement, so that coverage sees the same lines."""
    start = int(ast.get_docstring(function) is not None)
    probe, line = ast.parse(_PROBE).body[0], function.body[min(start, len(function.body) - 1)].lineno
    function.body.insert(start, ast.increment_lineno(probe, line - 1))
