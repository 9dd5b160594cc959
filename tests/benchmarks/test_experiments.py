"""Oracles, shrinking, workers, memory and replay, as a user meets them."""

import json
import sys

from tests.projects import FAKE_CLOCK, cli


def failures(result):
    return {
        f"{line['case'].split('::')[1]} {line['implementation']}": line for line in result.lines("validation_failure")
    }


def timed(result):
    return {
        f"{one['case'].split('::')[1]} {one['implementation']}" for one in result.lines("observation") if one["valid"]
    }


def test_oracles_and_shrinking(project):
    test = """
        import itertools
        import numpy as np
        from hypothesis import strategies as st
        from pytest_maremark import Unsupported, Workload, implementation, stateful

        unique = lambda items: sorted(set(items))

        def test_list(bench):
            numbers = Workload(lambda rng: rng.integers(50, size=200).tolist())
            bench.compare({"sorted": sorted, "unique": unique}, numbers, oracle=sorted)

        def test_mapping(bench):
            bench.compare({"all": len, "truthy": lambda d: sum(map(bool, d.values()))}, {n: n - 7 for n in range(40)})

        def test_array(bench):
            bench.compare({"sum": np.sum, "abs": lambda a: np.abs(a).sum()}, np.arange(-3, 33).reshape(6, 6))

        def test_own_shrinker(bench):
            bench.compare({"a": lambda n: n, "b": lambda n: min(n, 20)}, 1024, shrink=lambda n: [n // 2])

        def test_examples(bench):
            drawn = st.tuples(st.lists(st.integers()))
            bench.compare({"sorted": sorted, "unique": unique}, [2, 1], examples=drawn)

        def test_relation(bench):
            close = lambda a, b: abs(a - b) < 0.1
            bench.compare({"a": lambda: 1.0, "near": lambda: 1.01, "far": lambda: 2.0}, relation=close)

        def test_thousandth_call(bench):
            calls = itertools.count(1)
            bench.compare({"good": lambda: 1, "once": lambda: int(next(calls) != 1000)}, validate="batch")

        def test_steps(bench):
            def push(stack, item):
                stack.append(item)
                return len(stack)
            lossy = lambda stack, item: len(stack) if item == "c" else push(stack, item)
            stacks = {"list": stateful(list, push), "lossy": stateful(list, lossy)}
            bench.compare(stacks, list("abcd"), shrink=lambda _: [])

        def test_declared(bench):
            def refuses(n):
                raise Unsupported("too big")
            differs = implementation(lambda n: -n, version="2", expected_difference="other sign")
            bench.compare({"abs": abs, "refuses": refuses, "differs": differs}, 3)
    """
    project.write({"test_a.py": test})
    result = project.record()
    found = failures(result)
    assert {name: line["minimal_input"] for name, line in found.items() if name != "test_list unique"} == {
        "test_mapping truthy": "{7: 0}",
        "test_array abs": "array([[-1]])",
        "test_own_shrinker b": "32",
        "test_examples unique": "[0, 0]",
        "test_relation far": "",
        "test_thousandth_call once": "",
        "test_steps lossy": "['a', 'b', 'c', 'd']",
    }
    shrunk = found["test_list unique"]
    first, second = json.loads(shrunk["minimal_input"])
    assert first == second
    assert shrunk["shrink_path"][-1] == shrunk["minimal_input"]
    assert shrunk["original_fingerprint"] != shrunk["minimal_fingerprint"]
    assert found["test_own_shrinker b"]["shrink_path"] == ["512", "256", "128", "64", "32"]
    assert found["test_relation far"]["oracle"] == "relation"
    assert found["test_steps lossy"]["step_id"] == 2
    assert not timed(result) & {*found, "test_declared refuses", "test_declared differs"}
    assert {"test_relation near", "test_thousandth_call good", "test_declared abs"} <= timed(result)
    assert result.statuses()["test_declared"] == "pass"
    assert "unsupported: too big" in result.output
    assert "differs 2" in result.output


def test_a_flood_a_hang_and_a_crash_are_typed_and_bounded(project):
    test = """
        import ctypes, sys, time
        from pytest_maremark import command, isolated

        def python(code, **options):
            return command(sys.executable, "-Sc", code, **options)

        def flood():
            for _ in range(1024):
                print("x" * 2**20)

        def test_commands(bench):
            child = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import time; time.sleep(99)'])"
            bench.compare(
                {
                    "echo": python("import sys; print(sys.argv[1])", parse=str.strip),
                    "exit": python("import sys; sys.exit('no good')"),
                    "signal": python("import os; os.kill(os.getpid(), 11)"),
                    "hang": python(child, timeout=1),
                    "flood": python("for _ in range(1024): print('x' * 2**20)"),
                    "garbage": python("print('x')", parse=int),
                    "absent": command("no-such-program"),
                },
                "$(touch pwned); *",
                oracle=lambda text: text,
            )

        def test_isolated(bench):
            bench.compare(
                {
                    "fine": isolated(lambda: 1),
                    "segfault": isolated(lambda: ctypes.string_at(0)),
                    "hang": isolated(lambda: time.sleep(99), timeout=0.5),
                    "flood": isolated(flood),
                }
            )
    """
    project.write({"test_a.py": test})
    result = project.record()
    assert {name: (one["actual_kind"], one["exit_code"], one["signal"]) for name, one in failures(result).items()} == {
        "test_commands exit": ("aborted", 1, None),
        "test_commands signal": ("aborted", None, "SIGSEGV"),
        "test_commands hang": ("timeout", None, None),
        "test_commands flood": ("aborted", None, None),
        "test_commands garbage": ("parse_failure", 0, None),
        "test_commands absent": ("aborted", None, None),
        "test_isolated segfault": ("aborted", None, "SIGSEGV"),
        "test_isolated hang": ("timeout", None, None),
        "test_isolated flood": ("aborted", None, None),
    }
    assert failures(result)["test_commands exit"]["stderr"] == "no good\n"
    assert timed(result) == {"test_commands echo", "test_isolated fine"}
    assert result.record.stat().st_size < 500_000
    assert not (project.path / "pwned").exists()
    assert not project.leftovers(project.path)


def test_crossover_throughput_and_memory(project):
    test = """
        import numpy as np, pytest

        @pytest.mark.maremark(scale="n")
        @pytest.mark.parametrize("overhead", [5, 500])
        @pytest.mark.parametrize("n", [10, 100, 1000])
        def test_scaled(bench, n, overhead):
            bench.compare({"loop": lambda: spend(n), "bulk": lambda: spend(overhead + n / 10)}, work=(n, "B"))

        def test_memory(bench):
            bench(lambda: spend(5) or np.ones(1_000_000).sum())
    """
    project.write({"conftest.py": FAKE_CLOCK, "test_a.py": test})
    out = project.outputs / "out.json"
    result = project.record("--maremark-memory", f"--maremark-report={out}")
    assert [(one["case"][-14:], one["kind"], one["below"]) for one in json.loads(out.read_text())["crossovers"]] == [
        ("ed[overhead=5]", "none", None),
        ("[overhead=500]", "found", 100),
    ]
    assert "1.00 MB/s" in result.output
    assert "peak 8.00 MB" in result.output


def test_replay(project):
    test = """
        import lib
        from hypothesis import given, strategies as st
        def test_bench(bench): bench.compare({"abs": abs, "ours": lib.absolute}, -3)
        @given(st.integers())
        def test_property(n): assert lib.absolute(n) >= 0
    """
    project.write({"test_a.py": test, "lib.py": "def absolute(n): return n"})
    record = project.record("--maremark-seeds=3").record
    shown = cli("replay", record, "--dry-run")
    assert shown.code == 0
    assert "'test_a.py::test_property[seed=3]'" in shown.output
    assert "300000 ms" in shown.output
    assert not (project.path / ".maremark").exists()
    again = cli("replay", record, "--yes")
    assert again.code == 1
    assert again.output.count("came back") == 2
    project.edit("lib.py", "return n", "return abs(n)")
    assert cli("replay", record, "--yes").code == 0


def test_nothing_in_a_record_runs_without_yes(tmp_path):
    arguments = ["-c", "import sys; open(sys.argv[1], 'w')", str(tmp_path / "ran"), "\x1b[2J\n"]
    line = {"type": "validation_failure", "replay_command": sys.executable, "replay_arguments": arguments}
    (tmp_path / "record").write_text(json.dumps(line))
    for options, code in (([], 4), (["--dry-run"], 0), (["--dry-run", "--yes"], 4)):
        result = cli("replay", tmp_path / "record", *options)
        assert result.code == code
        assert "\x1b" not in result.output
        assert not (tmp_path / "ran").exists()
    assert cli("replay", tmp_path / "record", "--yes").code == 0
    assert (tmp_path / "ran").exists()


def test_what_only_looks_equal_is_wrong(project):
    test = """
        import copy, dataclasses
        from collections import OrderedDict
        import numpy as np
        from pytest_maremark import Workload

        @dataclasses.dataclass
        class Bag:
            items: list

        def tidy(bag): bag.items.sort()
        def emptied(bag): return bag.items.clear() or bag

        def test_object(bench):
            bags = Workload(lambda rng: [Bag([2, 1])], clone=copy.deepcopy)
            ways = {"sort": lambda bags: tidy(bags[0]), "same": lambda bags: bags[0].items.reverse()}
            bench.compare({**ways, "idle": lambda bags: None}, bags)

        def test_reset(bench):
            bag = Workload(lambda rng: Bag([2, 1]), reset=lambda bag: setattr(bag, "items", [2, 1]))
            bench.compare({"sort": lambda bag: tidy(bag) or bag, "emptied": emptied}, bag)

        def test_shared(bench):
            bench.compare({"sort": tidy, "idle": lambda bag: None}, Bag([2, 1]))

        def test_uncopyable(bench):
            bag = Bag([2, 1])
            bag.lock = __import__("threading").Lock()
            bench.compare({"sort": tidy, "idle": lambda bag: None}, bag)

        def test_async_check(bench):
            async def check(expected, actual): assert expected == actual
            bench.compare({"a": lambda: 1, "b": lambda: 2}, check=check)

        def test_check_by_item(bench):
            bench.compare({"a": lambda: [1], "b": lambda: [2]}, check=lambda e, a: [x == y for x, y in zip(e, a)])

        def test_order(bench):
            bench.compare({"a": lambda: OrderedDict(x=1, y=2), "b": lambda: OrderedDict(y=2, x=1)})

        def test_mask(bench):
            bench.compare({name: lambda m=m: np.ma.array([1, 2], mask=[0, m]) for m, name in enumerate("ab")})
    """
    project.write({"test_a.py": test})
    result = project.record()
    wrong = {f"test_{name} b" for name in ("async_check", "check_by_item", "order", "mask")}
    assert set(failures(result)) == {"test_object idle", "test_reset emptied", "test_shared idle", *wrong}
    assert result.statuses()["test_uncopyable"] == "fail"
    assert "changes its Bag in place" in result.output
