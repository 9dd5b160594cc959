"""Rewritten functions do what they did, and limits are read as they are typed."""

import asyncio
import collections
import contextlib
import types

import pytest

from pytest_maremark.costs.inside import spans
from pytest_maremark.costs.judging import spread_of
from pytest_maremark.errors import MaremarkError
from pytest_maremark.session.job import Job
from pytest_maremark.session.places import Places
from pytest_maremark.settings import resolve

SOURCE = '''
from __future__ import annotations
import contextlib
class Base:
    def name(self): return "base"
class Child(Base):
    def name(self, __x=1):
        """Its docstring."""
        self.__private = super().name()
        return vars(self), sorted(locals())
def echo():
    try:
        given = yield 1
        yield (yield from inner(given))
    except KeyError:
        yield "caught"
def inner(given):
    return (yield given)
@contextlib.contextmanager
def managed():
    yield 2
async def counted():
    for n in range(2): yield n
async def awaited():
    def nested(n: Unknown): return n + 1
    return [nested(n) async for n in counted()]
'''


def behaviour_of(module):
    first, second = module.echo(), module.echo()
    with module.managed() as value:
        steps = [next(first), first.send("a"), first.send("b"), next(second), second.send(0), second.throw(KeyError)]
    return value, steps, module.Child().name(), module.Child.name.__doc__, asyncio.run(module.awaited())


def spans_of(source, folder, monkeypatch):
    (file := folder / "lib.py").write_text(source)
    exec(compile(source, file, "exec"), vars(module := types.ModuleType("lib")))
    monkeypatch.setattr(spans, "AfterImport", lambda *_: None)
    return spans.Spans(Places(Job(tree=str(folder), packages={}, seed=0, code_files=frozenset(["lib.py"])))), module


def test_rewritten_functions_behave_alike_and_every_span_closes(tmp_path, monkeypatch):
    own, module = spans_of(SOURCE, tmp_path, monkeypatch)
    expected, balance = behaviour_of(module), collections.Counter()
    names = [f"lib.py::{name}" for name in ("Child.name", "echo", "inner", "managed", "counted", "awaited")]
    own.choose(names, dict.fromkeys(names, frozenset(range(30))))

    def opened(name):
        balance[name] += 1
        return lambda: balance.subtract([name])

    with own.heard_by(opened), contextlib.ExitStack() as stack:
        stack.callback(own.choose, (), {})
        assert behaviour_of(module) == expected
        assert own.calls.keys() == own.lines.keys() == set(names)
        assert balance == dict.fromkeys(set(names) - {"lib.py::inner", "lib.py::counted"}, 0)


def test_calls_inside_a_span_soon_run_their_own_code(tmp_path, monkeypatch):
    source = "import sys\ndef down(n): return down(n - 1) if n else sys._getframe().f_code"
    own, module = spans_of(source, tmp_path, monkeypatch)
    plain = module.down.__code__
    own.choose(["lib.py::down"], {})
    with own.heard_by(lambda name: None):
        assert (module.down(20) is plain, module.down(2) is plain) == (True, False)
    own.choose((), {})


def test_the_interval_is_the_range_until_nine_samples_allow_an_outlier():
    assert spread_of([1, 2, 3, 4, 5, 6, 7, 99]) == (4.5, 1, 99)
    assert spread_of([1, 2, 3, 4, 5, 6, 7, 8, 99]) == (5, 2, 8)


def test_limits_take_ratios_amounts_and_off():
    text = "time = 3x 1ms, Memory.listed=+50% 2 MB\nleak=off;queries=10"
    expected = ("time", 3, 1000), ("memory.listed", 1.5, 2e6), ("leak", 0, 0), ("queries", 1, 10)
    assert resolve({"cost_limits": text}, {}).cost_limits == expected


@pytest.mark.parametrize("text", ["speed=2x", "time", "time=2", "time=0.5x", "memory=5ms"])
def test_a_limit_that_could_mean_two_things_is_refused(text):
    with pytest.raises(MaremarkError, match=r"maremark_cost_limits: .*expected"):
        resolve({"cost_limits": text}, {})


def test_lines_are_counted_in_a_function_that_has_only_a_docstring(tmp_path, monkeypatch):
    spans_of_lib, module = spans_of('def hook():\n    """Does nothing."""\n', tmp_path, monkeypatch)
    spans_of_lib.choose(["lib.py::hook"], {"lib.py::hook": frozenset([1, 2])})
    with spans_of_lib.heard_by(lambda name: None):
        module.hook()
    assert spans_of_lib.calls == {"lib.py::hook": 1}
    spans_of_lib.choose((), {})
