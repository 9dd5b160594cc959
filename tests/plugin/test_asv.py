"""asv suites, unchanged."""

from tests.projects import FAKE_CLOCK

SUITE = """
    import os, lib

    def time_function(): spend(lib.TIME)
    def track_count(): return 1
    def timeraw_import(): return "import json", "import sys; assert 'pytest' not in sys.modules"

    class Sizes:
        params = ([1, 2], ["list", "none"])
        param_names = ["n rows", "kind"]
        def setup(self, n, kind):
            if kind == "none": raise NotImplementedError
            self.items = [0]
        def teardown(self, n, kind): del self.items
        def time_pop(self, n, kind): self.items.pop(); spend(10 * n)
        def mem_items(self, n, kind): return self.items

    class Cached:
        def setup_cache(self):
            open("made", "x").close()
            return {"size": lib.SIZE}
        def time_read(self, cache): assert os.path.exists("made"); spend(cache["size"] / 1000)
        def peakmem_list(self, cache): spend(10); return len(bytes(cache["size"]))
"""
FILES = {
    "conftest.py": FAKE_CLOCK,
    "lib.py": "TIME = 100\nSIZE = 100_000",
    "asv.conf.json": '{\n  // a comment\n  "repo": "https://example.invalid", "benchmark_dir": "speed",\n}',
    "speed/__init__.py": "",
    "speed/suite.py": SUITE,
}


def test_a_plain_run_collects_the_suite_and_plain_pytest_does_not(project):
    project.configure("testpaths = tests")
    project.commit({**FILES, "tests/test_a.py": "def test_a(): pass"})
    assert "1 passed" in project.pytest().output
    result = project.record()
    assert result.statuses() == {
        **dict.fromkeys(["time_function", "timeraw_import", "Cached::time_read", "Cached::peakmem_list"], "pass"),
        **{
            f"Sizes::time_pop[{n}-{kind}]": status
            for n in (1, 2)
            for kind, status in (("list", "pass"), ("none", "skipped"))
        },
    }
    assert [line["peak_bytes"] // 100_000 for line in result.lines("memory")] == [1]
    assert "are not run: speed/suite.py::track_count, speed/suite.py::Sizes::mem_items" in result.output


def test_the_gate_sees_what_a_shared_cache_reached(project):
    project.commit(FILES)
    project.edit("lib.py", "100_000", "300_000")
    result = project.against("-k", "Cached or function")
    blocked = {(one["id"].rpartition("::")[2], one["reason"]) for one in result.decision["benchmarks"]}
    assert blocked == {
        ("time_read", "inputs_changed"),
        ("peakmem_list", "inputs_changed"),
        ("time_function", "equivalent"),
    }


def test_a_broken_configuration_is_named(project):
    project.commit({**FILES, "asv.conf.json": '{\n"benchmark_dir": }'})
    result = project.record()
    assert (result.code, "asv.conf.json:2" in result.output) == (4, True)
