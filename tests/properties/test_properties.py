"""Properties: one item and one line for each seed, with repeatable inputs and stable witnesses."""

import re
import shlex
import shutil
import time

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.properties.inside import hypothesis_private
from tests.projects import QUICK, XDIST

EVERY_KIND = """
    import random
    import string
    import unittest

    import numpy as np
    import pytest
    from hypothesis import given, settings, strategies as st
    from hypothesis.stateful import RuleBasedStateMachine, rule

    from pytest_maremark import Workload

    few = settings(max_examples=10)

    @few
    @given(st.integers())
    def test_function(x): pass

    class TestClass:
        @few
        @given(st.text(string.printable))
        def test_method(self, x): pass

        def test_fresh_instance(self, maremark_seed):
            assert not vars(self)
            self.used = True

    class TestUnit(unittest.TestCase):
        def setUp(self):
            self.ready = True

        @few
        @given(st.integers())
        def test_method(self, x):
            assert self.ready

    class Machine(RuleBasedStateMachine):
        @rule(x=st.integers())
        def step(self, x): pass

    TestMachine = Machine.TestCase
    TestMachine.settings = settings(max_examples=3, stateful_step_count=5)

    @pytest.mark.parametrize("size", ["big"])
    @few
    @given(x=st.sets(st.text(string.printable), min_size=3).flatmap(lambda s: st.text("".join(s) + "x")))
    def test_parametrised(size, x): pass

    @pytest.mark.asyncio
    @few
    @given(st.integers())
    async def test_async(x): pass

    @pytest.mark.maremark
    def test_marked(request):
        seed = int(request.node.name.partition("=")[2].rstrip("]") or 1)
        assert random.random() == random.Random(seed).random()
        assert np.random.random() == np.random.RandomState(seed).random()

    @pytest.fixture
    def stack():
        return Workload(lambda rng: [rng.random()], prepare=lambda items: items + [0], reset=list.clear)

    @few
    @given(x=st.integers())
    def test_workload(stack, maremark_seed, x):
        assert len(stack) == 2
        stack.append(x)

    def test_workload_without_hypothesis(stack, maremark_seed):
        assert len(stack) == 2
"""
PLUGINS = "pytest_asyncio.plugin,pytest_randomly"


def inputs(result):
    return {(line["property_id"], line["seed"]): line["inputs"] for line in result.lines("property")}


def test_every_kind_draws_by_its_seed_alone(project, real_starts):
    # pytest-randomly knows xdist by its installed name, which it lacks when it is loaded by hand.
    named = "def pytest_addhooks(pluginmanager): pluginmanager.register(type('Named', (), {})(), 'xdist')"
    project.write({"test_a.py": EVERY_KIND, "lib.py": "LIMIT = 123457", "conftest.py": named})
    first = project.record("--maremark-seeds=11,29", env={"CI": "true"}, plugins=PLUGINS)
    assert first.code == 0
    assert list(first.seeds("pass").values()) == [[11, 29]] * 10
    assert all(inputs(first)[name, 11] != inputs(first)[name, 29] for name, _ in inputs(first))
    elsewhere = shutil.copytree(project.path, project.outputs / "tests" / "another place")
    options = ("--maremark-seeds=29,11", "-n2")
    again = project.record(*options, cwd=elsewhere, env={"PYTHONHASHSEED": "7"}, plugins=PLUGINS)
    assert inputs(again) == inputs(first)
    assert "10 passed" in project.pytest(plugins=PLUGINS).output


def test_a_seed_is_selected_by_node_id(project):
    project.write({"test_a.py": EVERY_KIND})
    names = ["test_function[seed=40]", "TestUnit::test_method[seed=2]", "TestMachine::runTest[seed=1]"]
    ids = [f"test_a.py::{name}" for name in (*names, "test_parametrised[big]", "test_parametrised[big-seed=1]")]
    result = project.record("--maremark-seeds=1,2", *ids, plugins=PLUGINS)
    assert result.seeds("pass") == {
        "test_function": [40],
        "TestUnit::test_method": [2],
        "TestMachine::runTest": [1],
        "test_parametrised[big]": [1, 2],
    }
    assert "1 passed" in project.pytest("test_a.py::test_marked[seed=5]", plugins=PLUGINS).output


def test_a_literal_of_the_code_is_found_and_the_command_reproduces_it(project, real_starts):
    project.write(
        {
            "lib.py": "def broken(x):\n    return x == 123457",
            "tests/test_a.py": """
        from hypothesis import given, settings, strategies as st

        @settings(max_examples=300)
        @given(st.integers())
        def test_x(x):
            from lib import broken
            assert not broken(x)
    """,
        }
    )
    result = project.record("--maremark-seeds=21-24", "-x", "--maremark-hash-seed=9")
    failed = next(line for line in result.lines("property") if line["status"] == "fail")
    command = shlex.split(re.search(r"reproduce: pytest (.*)", result.output)[1])
    assert command == failed["failure"]["replay_arguments"]
    (again,) = project.record(*command).lines("property")
    assert (again["inputs"], again["witness"]) == (failed["inputs"], failed["witness"])


def test_every_way_to_fail_is_a_failure_and_no_rerun_helps(project):
    project.write(
        {
            "test_a.py": """
        import itertools
        import unittest
        import pytest
        from flaky import flaky
        from hypothesis import given, strategies as st

        pytestmark = pytest.mark.maremark
        first, second, third = (itertools.count() for _ in range(3))

        def test_rerun():
            assert next(first)

        @flaky(max_runs=3)
        def test_flaky():
            assert next(second)

        @given(st.integers())
        def test_fails_then_passes(x):
            assert next(third)

        @pytest.fixture
        def bad_setup():
            raise OSError

        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError

        def test_setup(bad_setup): pass
        def test_teardown(bad_teardown): pass

        class TestSub(unittest.TestCase):
            def test_sub(self):
                with self.subTest():
                    self.fail()

        @pytest.mark.xfail(strict=True)
        def test_strict(): pass

        @pytest.mark.xfail
        def test_xfail(): assert False

        @pytest.mark.xfail
        def test_xpass(): pass

        def test_skip(): pytest.skip("why")
    """
        }
    )
    result = project.record(
        "--maremark-seeds=1", "--reruns=3", plugins="pytest_rerunfailures,flaky.flaky_pytest_plugin"
    )
    assert result.code == 1
    assert len(result.seeds("fail")) == 7
    assert not result.seeds("pass")
    assert [line["kind"] for line in result.lines("skip")] == ["xfailed", "xfailed", "skipped"]


WITNESSES = {
    "lib.py": """
        def decode(x):
            if x == 1:
                raise ValueError(f"one {object()}")
            if x == 2:
                raise ValueError("two")
    """,
    "test_a.py": """
        import lib
        def test_x(maremark_seed):
            lib.decode(maremark_seed)
            ok = maremark_seed != 3
            assert ok, "message"
            ok = maremark_seed != 4
            assert ok, "message"
    """,
}


def test_a_witness_names_the_assertion_and_nothing_else(project):
    def witnesses(**options):
        return [line["witness"] for line in project.record("--maremark-seeds=1-4", **options).lines("property")]

    project.write(WITNESSES)
    before = witnesses()
    assert len(set(before)) == 4
    assert before[0].startswith("ValueError#")
    project.edit("lib.py", "def decode(x):", "# moved\n\n\ndef decode(\n    x,\n):")
    project.edit("lib.py", '"two"', '"another message"')
    project.edit("test_a.py", 'assert ok, "message"', "assert (\n        ok\n    ), 'edited'")
    project.edit("test_a.py", "test_x", "test_renamed")
    assert witnesses(cwd=shutil.copytree(project.path, project.outputs / "moved")) == before


def test_an_old_failure_does_not_hide_a_new_one(project):
    project.commit(
        {
            "lib.py": "def f(x):\n    assert x != 0",
            "test_a.py": """
        from hypothesis import given, strategies as st
        from lib import f

        @given(st.integers(0, 50))
        def test_x(x):
            f(x)
    """,
        }
    )
    parent = project.record("--maremark-seeds=1")
    project.edit("lib.py", "x != 0", "x != 0\n    assert x < 25")
    assert project.freeze(parent, project.record("--maremark-seeds=1")).reasons() == {"test_x": "witness_mismatch"}


def test_a_killed_run_keeps_its_lines_and_names_the_seed(project, real_starts):
    project.commit(
        {
            "test_a.py": """
        import os, time
        def test_timed(bench):
            bench(abs, 1)
        def test_x(maremark_seed):
            if maremark_seed == 3 and os.environ.get("HANG"):
                time.sleep(100)
    """
        }
    )
    parent, path = project.record("--maremark-seeds=1-4"), project.fresh(".jsonl")
    with project.start(
        "--maremark", f"--maremark-out={path}", QUICK, "--maremark-seeds=1-4", env={"HANG": "1"}
    ) as process:
        while not (path.exists() and "seed=3" in path.read_text()):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    text = path.read_text()
    assert text.count('"type":"property"') == 2
    assert '"type":"observation"' in text
    assert project.freeze(parent, path).code == 12


def test_a_run_that_drops_lines_is_incomplete(project):
    project.configure("maremark_seeds = 1,2")
    project.commit({"test_a.py": "import os\ndef test_x(maremark_seed): exec(os.environ.get('ACTION', ''))"})
    parent = project.record()
    assert project.freeze(parent, project.record(env={"ACTION": "os._exit(0)"})).code == 12
    assert project.freeze(parent, project.record("-x", env={"ACTION": "assert False"})).code == 12


def test_a_dead_xdist_worker_fails_its_seed(project):
    project.write({"test_a.py": "import os\ndef test_x(maremark_seed):\n    if maremark_seed == 2: os._exit(0)"})
    result = project.record("-n2", "--maremark-seeds=1-4", plugins=XDIST)
    assert (result.seeds("fail"), result.seeds("pass")) == ({"test_x": [2]}, {"test_x": [1, 3, 4]})


def test_the_private_names_of_hypothesis_are_where_we_look(monkeypatch):
    hypothesis_private.verify()
    assert set(hypothesis_private.constants_in(b"x = 123457; y = 'word'")) == {123457, "word"}
    monkeypatch.delattr("hypothesis.internal.conjecture.providers._get_local_constants")
    with pytest.raises(MaremarkError, match="is not supported"):
        hypothesis_private.verify()


def test_an_unsupported_hypothesis_never_runs_unseeded(project):
    project.write(
        {
            "conftest.py": "import hypothesis.core\ndel hypothesis.core.StateForActualGivenExecution",
            "test_a.py": "def test_x(maremark_seed): pass",
        }
    )
    result = project.record()
    assert result.code == 4
    assert "is not supported" in result.output


def test_checks_that_a_signature_does_not_show_are_found(project):
    project.write(
        {
            "helpers.py": """
                import hypothesis as h
                def for_all(check): h.given(h.strategies.integers())(check)()
            """,
            "test_a.py": """
                import helpers, pytest
                from hypothesis import given, settings, stateful, strategies as st
                @given(st.integers())
                def check_it(n): pass
                class Machine(stateful.RuleBasedStateMachine):
                    @stateful.rule()
                    def step(self): pass
                @pytest.fixture
                def timer(benchmark): return benchmark
                def test_inner():
                    from hypothesis import given
                    @given(st.integers())
                    def check(n): assert n < 5
                    with pytest.raises(AssertionError): check()
                def test_helper(): helpers.for_all(lambda n: None)
                def test_module_level(): check_it()
                def test_machine(): stateful.run_state_machine_as_test(Machine, settings=settings(max_examples=3))
                def test_fetched(request): request.getfixturevalue("bench")(int)
                @pytest.mark.parametrize("name", ["timer"])
                def test_named(request, name): request.getfixturevalue(name)(int)
                def test_ordinary(request): request.getfixturevalue("tmp_path")
            """,
        }
    )
    result = project.record("--maremark-seeds=1")
    assert set(result.seeds("pass")) == {"test_inner", "test_helper", "test_module_level", "test_machine"}
    assert result.statuses() == {"test_fetched": "pass", "test_named[timer]": "pass"}


def test_target_steers_the_draws(project):
    test = """
        from hypothesis import given, settings, target, strategies as st
        @settings(max_examples=500)
        @given(st.lists(st.integers(0, 1000), min_size=8, max_size=8))
        def test_sum(xs):
            target(float(-abs(sum(xs) - 6543)))
            assert sum(xs) != 6000 + 543
    """
    project.write({"test_a.py": test})
    assert project.record("--maremark-seeds=1,2").seeds("fail") == {"test_sum": [1, 2]}
