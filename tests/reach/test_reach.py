"""What a patch can affect is judged, and the rest is set aside."""

import pytest

from ..projects import FAKE_CLOCK

LIBRARY = {
    "conftest.py": FAKE_CLOCK,
    "lib/__init__.py": "from . import plugins\n",
    "lib/cost.txt": "10",
    "lib/other.py": "def other():\n    spend(10)\n",
    "lib/registry.py": "HANDLERS = {}\n\ndef dispatch():\n    HANDLERS['a']()\n",
    "lib/plugins.py": """
        from .registry import HANDLERS

        def cheap():
            spend(10)

        def dear():
            spend(20)

        def install():
            HANDLERS["a"] = cheap

        install()
    """,
    "lib/core.py": '''
        import functools
        import pathlib
        import threading
        import typing

        COST = 10

        def constant():
            spend(COST)

        def default(cost=10):
            spend(cost)

        def twice(function):
            @functools.wraps(function)
            def wrapper():
                function()
                function()
            return wrapper

        def decorated():
            spend(10)  # decorated

        class Base:
            weight = 10

            def run(self):
                spend(self.weight)

        class Shape:
            def area(self):
                spend(20)

        class Square(Shape):
            sides = 4

            def area(self):
                spend(10)  # square

        def make_table():
            return list(range(10))

        TABLE = make_table()

        def table():
            spend(len(TABLE))

        def documented():
            """0123456789"""

        def docstring():
            spend(len(documented.__doc__))

        def annotated(a: int): ...

        def annotation():
            spend(10 if typing.get_type_hints(annotated)["a"] is int else 20)

        def data():
            spend(int(pathlib.Path(__file__).with_name("cost.txt").read_text()))

        def in_thread():
            spend(10)  # thread

        def thread():
            worker = threading.Thread(target=in_thread)
            worker.start()
            worker.join()

        def compact():
            spend(10)  # later

        def later(calls=[]):
            calls.append(1)
            compact() if len(calls) > 3 else spend(10)

        def build():
            return 10  # shared

        def unused():
            return 1
    ''',
    "test_lib.py": """
        import pytest
        from lib import core, other, registry

        @pytest.fixture(scope="session")
        def shared():
            return [0] * core.build()

        def test_first_user(shared):
            assert shared

        def test_other(benchmark): benchmark(other.other)
        def test_constant(benchmark): benchmark(core.constant)
        def test_default(benchmark): benchmark(core.default)
        def test_decorator(benchmark): benchmark(core.decorated)
        def test_attribute(benchmark): benchmark(core.Base().run)
        def test_override(benchmark): benchmark(core.Square().area)
        def test_table(benchmark): benchmark(core.table)
        def test_registry(benchmark): benchmark(registry.dispatch)
        def test_docstring(benchmark): benchmark(core.docstring)
        def test_annotation(benchmark): benchmark(core.annotation)
        def test_data(benchmark): benchmark(core.data)
        def test_thread(benchmark): benchmark(core.thread)
        def test_later(benchmark): benchmark(core.later)
        def test_shared(benchmark, shared): benchmark(lambda: spend(len(shared)))
    """,
}
SLOWDOWNS = {
    "constant": ("lib/core.py", "COST = 10", "COST = 20"),
    "default": ("lib/core.py", "cost=10", "cost=20"),
    "decorator": ("lib/core.py", "def decorated", "@twice\ndef decorated"),
    "attribute": ("lib/core.py", "weight = 10", "weight = 20"),
    "override": ("lib/core.py", "    def area(self):\n        spend(10)  # square\n", ""),
    "table": ("lib/core.py", "range(10)", "range(20)"),
    "registry": ("lib/plugins.py", '["a"] = cheap', '["a"] = dear'),
    "docstring": ("lib/core.py", "0123456789", "0123456789" * 2),
    "annotation": ("lib/core.py", "a: int", "a: str"),
    "data": ("lib/cost.txt", "10", "20"),
    "thread": ("lib/core.py", "spend(10)  # thread", "spend(20)"),
    "later": ("lib/core.py", "spend(10)  # later", "spend(20)"),
    "shared": ("lib/core.py", "10  # shared", "20"),
}


def judged(result):
    return {name for name, reason in result.reasons().items() if reason not in ("unaffected", "passed")}


@pytest.mark.parametrize("kind", SLOWDOWNS)
def test_a_slowdown_outside_the_called_function_is_reached(project, kind):
    # As properties they reach the same, and take no time to be timed.
    direct = "\n        @pytest.fixture\n        def run(maremark_seed): return lambda call: call()\n"
    project.commit({**LIBRARY, "test_lib.py": LIBRARY["test_lib.py"].replace("benchmark", "run") + direct})
    project.edit(*SLOWDOWNS[kind])
    result = project.against("--maremark-seeds=1", "--maremark-tests=off", "-k", f"other or {kind}")
    reached = {line["check"].partition("::")[2] for line in result.lines("reach")}
    assert f"test_{kind}" in reached
    # What a call at import did on the parent was not traced, and the seeding of a property reads annotations.
    assert "test_other" not in reached or kind in ("registry", "annotation")


def test_comments_layout_and_documents_reach_nothing(project):
    project.commit(LIBRARY)
    project.edit("lib/other.py", "spend(10)", "# Why.\n    spend(\n        10,\n    )")
    project.write({"README.md": "Words.\n", "docs/conf.py": "project = 'lib'\n", "tox.ini": "[tox]\n"})
    result = project.against()
    assert (result.code, judged(result)) == (0, set())
    assert len(result.lines("unaffected")) == len(result.parent.lines("unaffected")) == 14
    assert "14 checks cannot be affected" in result.output


def test_the_decision_counts_what_ran_each_change_and_names_what_nothing_ran(project):
    project.commit(LIBRARY)
    project.edit("lib/core.py", "return 1\n", "return 2\n")
    project.edit("lib/core.py", "10  # shared", "5 + 5")
    result = project.against("-k", "not test_shared")
    assert (result.code, judged(result)) == (0, set())
    counts = {one["id"]: (one["benchmarks"], one["properties"], one["tests"]) for one in result.decision["changes"]}
    assert counts == {"lib/core.py::unused": (0, 0, 0), "lib/core.py::build": (0, 0, 1)}
    assert "No check runs: lib/core.py::unused" in result.output
    assert project.against("--maremark-strict", "-k", "table").code != 0
    assert project.freeze(result.parent, result).decision["changes"] == result.decision["changes"]


def test_a_missing_unaffected_line_is_no_pass(project):
    project.commit(LIBRARY)
    project.write({"README.md": "Words.\n"})
    result = project.against()
    lines = result.record.read_text().splitlines(keepends=True)
    lines.remove(next(line for line in lines if '"type":"unaffected"' in line.replace(" ", "")))
    result.record.write_text("".join(lines))
    assert project.freeze(result.parent, result).code == 12


PROPERTIES = {
    "lib.py": """
        def rare(n):
            return n

        def clean(n):
            return n

        def identity(n):
            return rare(n) if n % 97 == 13 else clean(n)

        def apart(n):
            return n
    """,
    "test_lib.py": """
        import subprocess, sys
        from hypothesis import given, settings, strategies as st
        import lib

        @settings(max_examples=30)
        @given(st.integers(0, 1000))
        def test_identity(n):
            assert lib.identity(n) == n

        @settings(max_examples=3)
        @given(st.integers())
        def test_apart(n):
            assert lib.apart(n) == n

        @settings(max_examples=1, deadline=None)
        @given(st.just(1))
        def test_child(n):
            code = "import " + "l" + "ib; assert getattr(lib, 'ra' + 're')(1) == 1"
            subprocess.run([sys.executable, "-c", code], check=True)
    """,
}


def test_a_branch_of_another_seed_and_a_subprocess_are_reached(project):
    project.commit(PROPERTIES)
    project.edit("lib.py", "def rare(n):\n    return n", "def rare(n):\n    return n + 1")
    reasons = project.against("--maremark-seeds=1,2").reasons()
    assert (reasons["test_child"], reasons["test_apart"]) == ("regression", "unaffected")
    assert reasons["test_identity"] != "unaffected"


def test_a_function_that_a_property_no_longer_runs_is_listed(project):
    project.commit(PROPERTIES)
    project.edit("lib.py", "else clean(n)", "else n")
    result = project.against("-k", "identity", "--maremark-seeds=1")
    assert result.code == 0
    assert "lib.py::clean" in result.decision["properties"][0]["detail"]
    assert "lib.py::clean" in result.output


def test_a_failing_property_is_judged_whatever_it_reaches(project):
    project.commit(
        {**PROPERTIES, "lib.py": PROPERTIES["lib.py"].replace("apart(n):\n            return n", "apart(n): 0")}
    )
    project.write({"README.md": "Words.\n"})
    assert project.against("-k", "apart", "--maremark-seeds=1").reasons()["test_apart"] != "unaffected"


def test_native_sources_reach_everything(project):
    project.commit({**PROPERTIES, "speed.c": "int cost = 10;\n"})
    project.write({"speed.c": "int cost = 20;\n"})
    assert judged(project.against("-k", "apart", "--maremark-build=true", "--maremark-seeds=1")) == {"test_apart"}


def test_reach_works_beside_coverage(project):
    project.commit(LIBRARY)
    project.edit(*SLOWDOWNS["thread"])
    result = project.against("--cov=lib", plugins="pytest_cov.plugin")
    assert judged(result) == {"test_thread"}
    assert result.decision["changes"][0]["benchmarks"] == 1


def test_separate_records_know_identical_code(project):
    project.commit(LIBRARY)
    before = project.record("-k", "other or constant")
    project.edit(*SLOWDOWNS["constant"])
    reasons = project.freeze(before, project.record("-k", "other or constant")).reasons()
    assert reasons["test_other"] == "unaffected"
    assert reasons["test_constant"] != "unaffected"


@pytest.mark.parametrize("opened", ["next(HERE.glob('*.md'))", "HERE / 'README.md' if maremark_seed == 2 else None"])
def test_a_document_is_reached_by_what_opens_it_or_may(project, opened):
    tests = f"""
        import pathlib
        HERE = pathlib.Path(__file__).parent
        def test_reads(maremark_seed): assert not (file := {opened}) or file.read_text() == "Old."
        def test_other(maremark_seed): assert maremark_seed
    """
    project.commit({"test_a.py": tests, "README.md": "Old."})
    project.write({"README.md": "New."})
    assert project.against("--maremark-seeds=1,2").reasons() == {"test_reads": "regression", "test_other": "unaffected"}


def test_a_docstring_reaches_what_reads_one_and_not_what_sets_one(project):
    tests = """
        import lib
        def test_sets(maremark_seed): (lambda: 0).__doc__ = "Other words."
        def test_reads(maremark_seed): assert getattr(lib.one, "__doc__", None)
    """
    project.commit({"test_a.py": tests, "lib.py": "def one(): 'Words.'"})
    project.edit("lib.py", "Words", "More words")
    assert project.against("--maremark-seeds=1").reasons() == {"test_sets": "unaffected", "test_reads": "both_pass"}


def test_many_changes_to_a_module_that_nothing_imports_reach_nothing(project):
    project.commit({"test_a.py": "def test_a(maremark_seed): pass"})
    project.write({"samples/many.py": "".join(f"def f{n}(): return {n}\n" for n in range(600))})
    assert project.against().reasons() == {"test_a": "unaffected"}
