"""Planting a cost in a function that a project's tests run. As a pytest plugin, this module finds such functions."""

import ast
import cProfile
import inspect
import json
import os
import textwrap

import pytest

_seen = {}


def _is_the_projects(code):
    return code.co_filename.startswith(os.getcwd()) and "test" not in os.path.relpath(code.co_filename)


def _calls_from_the_test(entries):
    """Returns the seconds and the number of the calls that test modules make into the project."""
    seconds = count = 0
    for entry in entries:
        if entry.code.co_filename.startswith(os.getcwd()) and not _is_the_projects(entry.code):
            calls = [call for call in entry.calls or () if _is_the_projects(call.code)]
            seconds += sum(call.totaltime for call in calls)
            count += sum(call.callcount for call in calls)
    return seconds, count


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item):
    """Notes each function's largest share of a test's long calls, its most calls, if it recurses, and that test."""
    with cProfile.Profile(builtins=False) as profile:
        result = yield
    entries = profile.getstats()
    seconds, count = _calls_from_the_test(entries)
    are_long = count and seconds / count > float(os.environ["LEAST_SECONDS"])
    for entry in entries:
        code = entry.code
        is_plain = not code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        is_function = code.co_flags & inspect.CO_OPTIMIZED and "<" not in code.co_qualname
        if is_plain and is_function and _is_the_projects(code):
            key = f"{os.path.relpath(code.co_filename)}::{code.co_qualname}::{code.co_firstlineno}"
            share, calls, recurses, test = _seen.get(key, (0, 0, False, None))
            if are_long and share < entry.totaltime / seconds <= 1:  # past 1, the test's `setUp` runs it too
                share, test = entry.totaltime / seconds, item.nodeid
            _seen[key] = share, max(calls, entry.callcount), recurses or bool(entry.reccallcount), test
    return result


def pytest_sessionfinish():
    with open(os.environ["FUNCTIONS_FILE"], "w", encoding="utf-8") as file:
        json.dump(_seen, file)


def around(source, line, template):
    """Returns the module with the body of the function at this line in place of the template's BODY."""
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    function = next(node for node in functions if min(one.lineno for one in (node, *node.decorator_list)) == line)
    body = function.body[bool(ast.get_docstring(function)) :] or function.body
    lines, first = (
        source.splitlines(keepends=True),
        min(one.lineno for one in (body[0], *getattr(body[0], "decorator_list", ()))),
    )
    text = "\n".join(map(ast.unparse, body))
    new = "".join(
        textwrap.indent(text, " " * row.index("BODY")) + "\n" if "BODY" in row else f"{row}\n"
        for row in template.splitlines()
    )
    lines[first - 1 : function.end_lineno] = [textwrap.indent(new, " " * body[0].col_offset)]
    return "".join(lines)


def slower(factor):
    return f"""\
_clock = __import__("time").perf_counter
_began = _clock()
try:
    BODY
finally:
    _end = _began + {factor} * (_clock() - _began)
    while _clock() < _end:
        pass
"""


NEUTRAL = "assert True\nBODY"


def leaking(size):
    return f'globals().setdefault("_kept", []).append(bytearray({size}))\nBODY'


def with_buffers(count):
    return f"_buffers = [bytes(3_000_000) for _ in range({count})]\nBODY"


# As a plugin, this runs each test five times, and prints how long each call took.
REPEATING = """
from _pytest.runner import runtestprotocol

seconds = []

def pytest_runtest_protocol(item):
    for _ in range(5):
        reports = runtestprotocol(item, log=False, nextitem=item.parent)
        seconds.extend(report.duration for report in reports if report.when == "call")
    return True

def pytest_terminal_summary(terminalreporter):
    for each in seconds:
        terminalreporter.write_line(f"its call took {each}")
"""
