"""asv suites, unchanged, by asv's own rules."""

import pytest

from tests.projects import FAKE_CLOCK

SUITE = """
    import os, warnings, lib
    from . import helper

    warnings.warn("asv knows nothing of pytest's filters")

    def time_function(): warnings.warn("nor here"); spend(lib.TIME)
    def track_count(): return lib.COUNT
    def track_nothing(): return float("nan")
    def timeraw_import(): return "import lib", "import sys; assert 'pytest' not in sys.modules"

    class Sizes:
        params = ([1, 2], ["list", "none"])
        param_names = ["n rows", "kind"]
        def setup(self, n, kind):
            if kind == "none": raise NotImplementedError
            self.items = [0]
        def teardown(self, n, kind): del self.items
        def time_pop(self, n, kind): self.items.pop(); spend(10 * n)

    def mem_items(): return [None] * lib.SIZE

    def setup(*_):
        global READY
        READY = True

    class Cached:
        def setup_cache(self):
            open("made", "x").close()
            return {"size": lib.SIZE * READY}
        def time_read(self, cache): assert os.path.exists("made"); spend(cache["size"] / 1000)
        def peakmem_list(self, cache): spend(10); return len(bytes(cache["size"]))
"""
FILES = {
    "conftest.py": FAKE_CLOCK,
    "lib.py": "TIME = 100\nSIZE = 100_000\nCOUNT = 10",
    "asv.conf.json": '{\n  // a comment\n  "repo": "https://example.invalid", "benchmark_dir": "speed",\n}',
    "speed/__init__.py": "",
    "speed/helper.py": "",
    "speed/suite.py": SUITE,
}


def by_name(findings, field="reason"):
    return {one["id"].rpartition("::")[2]: one[field] for one in findings}


def test_a_plain_run_collects_what_asv_would_and_plain_pytest_does_not(project):
    project.configure("testpaths = tests\nfilterwarnings = error")
    never_imported = dict.fromkeys(["speed/scripts/show.py", "speed/scripts/test_it.py", "speed/a.b.py"], "1 / 0")
    project.commit({**FILES, **never_imported, "tests/test_a.py": "def test_a(): pass"})
    assert "1 passed" in project.pytest().output
    result = project.record()
    passing = [
        "time_function",
        "track_count",
        "mem_items",
        "timeraw_import",
        "Cached::time_read",
        "Cached::peakmem_list",
    ]
    assert result.code == 0
    assert result.statuses() == {
        **dict.fromkeys(passing, "pass"),
        "track_nothing": "skipped",
        **{
            f"Sizes::time_pop[{n}-{kind}]": status
            for n in (1, 2)
            for kind, status in (("list", "pass"), ("none", "skipped"))
        },
    }
    assert [line["peak_bytes"] // 100_000 for line in result.lines("memory")] == [1]
    assert {line["metric"]: round(line["value"], -1) // 10 for line in result.lines("cost")} == {
        "value": 1,
        "size": pytest.approx(80_000, abs=20),
        "peak with setup": pytest.approx(10_000, rel=0.2),
    }


def test_the_gate_sees_what_a_shared_cache_reached_and_judges_tracked_values(project, short_windows):
    project.commit(FILES)
    project.edit("lib.py", "100_000", "300_000")
    result = project.against("-k", "Cached or function or count or mem_items")
    assert by_name(result.decision["benchmarks"]) == {
        "time_read": "inputs_changed",
        "peakmem_list": "inputs_changed",
        "time_function": "equivalent",
        "track_count": "values_kept",
    }
    assert (result.code, by_name(result.decision["costs"], "blocks")) == (1, {"mem_items": True})
    assert project.freeze(result.parent, result).decision["costs"] == result.decision["costs"]


def test_a_value_that_varies_blocks_only_by_an_interval(project, checks_alone):
    suite = """
        import os, lib
        def noise(): return int.from_bytes(os.urandom(2)) / 2**16
        def track_risen(): return lib.LEVEL + noise()
        def track_negative(): return -30 / lib.LEVEL
        def track_fallen(): return 30 / lib.LEVEL
    """
    project.commit({**FILES, "speed/suite.py": suite, "lib.py": "LEVEL = 1"})
    project.write({"lib.py": "LEVEL = 3"})
    result = project.against()
    assert by_name(result.decision["costs"], "blocks") == {
        "track_risen": True,
        "track_negative": True,
        "track_fallen": False,
    }
    pairs = [line["case"].rpartition("::")[2] for line in result.lines("cost")]
    assert (pairs.count("track_risen"), pairs.count("track_negative")) == (8, 3)


def test_a_value_is_measured_where_no_other_benchmark_has_run(project, checks_alone, short_windows):
    library = """
        import functools
        READS, SIZE = [], 1
        @functools.cache
        def model(): READS.extend([1] * SIZE); return bytes(10**6 * SIZE)
        class Index:
            def __init__(self): self.slots = iter(bytes(10**6 * SIZE))
    """
    suite = """
        import lib
        def time_first(): lib.model(); spend(10)
        def track_reads(): before = len(lib.READS); lib.model(); return len(lib.READS) - before
        def peakmem_lazy(): lib.model(); spend(10)
        def track_broken(): lib.model(); return float("inf")
        def track_skipped(): lib.model()
        class Built:
            params, param_names = [1], ["pytestconfig"]
            def setup(self, _): self.index = lib.Index()
            def peakmem_it(self, _): spend(10)
    """
    project.commit({**FILES, "speed/suite.py": suite, "lib.py": library})
    project.edit("lib.py", "[], 1", "[], 3")
    result = project.against()
    assert {
        name: round(value, -5 if value > 9 else 0) for name, value in by_name(result.decision["costs"], "patch").items()
    } == {
        "track_reads": 3,
        "peakmem_lazy": 3_000_000,
        "peakmem_it[1]": 3_000_000,
    }
    assert (result.code, result.reasons()["track_broken"], result.reasons()["track_skipped"]) == (
        1,
        "already_failing",
        "not_run",
    )
    assert project.leftovers() == []


COSTLY = """
    import os, time, lib

    def note(what):
        with open(os.environ["NOTES"], "a") as file: print(what, file=file)

    class Costly:
        def setup_cache(self): note("cache")
        def setup(self):
            time.sleep(0.003)
            self._items, self.is_cold, self.stack = [0], True, lib.Stack()
            lib.MEMO.clear()

    class Pure(Costly):
        def teardown(self): note("pure")
        def time_it(self): spend(lib.TIME)
    class Pops(Costly):
        def time_it(self): self._items.pop(); spend(lib.TIME)
    class PopsInside(Costly):
        def time_it(self): self.stack.pop(); spend(lib.TIME)
    class Memoises(Costly):
        def time_it(self): lib.memoised()
    class NewlyMemoises(Costly):
        def time_it(self): lib.newly_memoised()
"""
MEMOISING = """
    TIME, MEMO = {}, set()
    class Stack:
        def __init__(self): self._items = [0] * 9
        def pop(self): self._items.pop()
    def memoised():
        if not MEMO:
            MEMO.add(spend(TIME))
    def newly_memoised(): memoised() if TIME > 100 else spend(TIME)
"""


def test_a_costly_setup_is_left_out_only_where_neither_side_needs_it(project, checks_alone):
    notes = project.fresh()
    # `gauss` runs other lines at every second call, which would be a reason to keep the setup.
    clock = FAKE_CLOCK + "noise.gauss = lambda mean, spread: mean + spread * noise.random()"
    project.commit({**FILES, "conftest.py": clock, "speed/suite.py": COSTLY, "lib.py": MEMOISING.format(100)})
    project.write({"lib.py": MEMOISING.format(300)})
    result = project.against(env={"NOTES": str(notes)})
    assert [(one["reason"], round(one["ratio"], 1)) for one in result.decision["benchmarks"]] == [("slower", 3)] * 5
    written = notes.read_text().split()
    calls = next(one["calls"] for one in result.decision["benchmarks"] if "Pure" in one["id"])
    assert written.count("pure") < 25 < calls
    assert written.count("cache") <= 5 * 4  # for each class: two untimed passes, and each side's first process


@pytest.mark.parametrize(("edit", "code", "reason"), [("unused", 0, "not_run"), ("total", 10, "already_failing")])
def test_a_benchmark_that_always_fails_asks_a_person_only_if_it_meets_the_patch(
    project, short_windows, edit, code, reason
):
    library = "def total(): pass\ndef unused(): pass"
    suite = "import lib\ndef time_base(): lib.total(); lib.missing\ndef time_fine(): spend(10)"
    project.commit({**FILES, "speed/suite.py": suite, "lib.py": library})
    project.edit("lib.py", f"{edit}(): pass", f"{edit}(): return")
    result = project.against()
    assert (result.code, result.reasons()["time_base"]) == (code, reason)


def test_a_broken_configuration_is_named(project):
    project.commit({**FILES, "asv.conf.json": '{\n"benchmark_dir": }'})
    result = project.record()
    assert (result.code, "asv.conf.json:2" in result.output) == (4, True)
