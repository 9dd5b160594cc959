"""Does skipping ever miss? Whatever `--maremark-all` blocks, the default must block too.

python -m tests.quality.mutations [COUNT]
"""

import ast
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from . import harness
from .harness import figure
from .libraries import SETUPS, copy_library

TESTS = """
import concurrent.futures, pathlib
from work import first as FIRST, second as SECOND, third as THIRD
EXPECTED = eval((pathlib.Path(__file__).parents[1] / "expected.txt").read_text())
def test_first(bench): bench(FIRST)
def test_third(bench): bench(THIRD)
def test_on_a_later_seed(maremark_seed): assert maremark_seed == 1 or SECOND() == EXPECTED[1]
def test_in_a_thread(maremark_seed):
    with concurrent.futures.ThreadPoolExecutor() as pool: assert pool.submit(THIRD).result() == EXPECTED[2]
"""
SLOW = "sum(range(100_000))"


def _parse(text):
    return ast.parse(text).body[0]


def _change_a_value(node, rng):
    constants = [
        one for one in ast.walk(node) if isinstance(one, ast.Constant) and type(one.value) in (int, str, bool, bytes)
    ]
    if constants:
        one = rng.choice(constants)
        one.value = (
            (not one.value)
            if type(one.value) is bool
            else one.value + 1
            if type(one.value) is int
            else one.value * 2 + one.value[:1]
        )
    return bool(constants)


def mutate(module, kind, rng):
    """Returns whether this module had a place for it."""
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    assignments = [node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign) and node.value]
    places = {
        "slow body": functions,
        "wrong body": [one for node in functions for one in node.body[bool(ast.get_docstring(node)) :]],
        "later call": functions,
        "decorator": functions,
        "default": [one for node in functions for one in node.args.defaults],
        "constant": [node.value for node in assignments if not isinstance(node.value, ast.List | ast.Dict | ast.Tuple)],
        "table": [node.value for node in assignments if isinstance(node.value, ast.List | ast.Dict | ast.Tuple)],
        "class attribute": [
            one for node in classes for one in node.body if isinstance(one, ast.Assign | ast.AnnAssign)
        ],
        "removed override": [
            (node, one) for node in classes if node.bases for one in node.body[1:] if one in functions
        ],
        "registry": [
            (module, one)
            for one in module.body
            if isinstance(one, ast.Expr | ast.For) and isinstance(getattr(one, "value", one), ast.Call | ast.For)
        ],
        "docstring": [node.body[0] for node in (*functions, *classes) if ast.get_docstring(node)],
    }[kind]
    if not places:
        return False
    place = rng.choice(places)
    if kind == "slow body":
        place.body.insert(0, _parse(SLOW))
    elif kind == "later call":
        place.body.insert(0, _parse(f"if next(_calls) > 50: {SLOW}"))
        module.body.insert(_after_futures(module), _parse("_calls = iter(range(10**12))"))
    elif kind == "decorator":
        place.decorator_list.append(_parse(f"lambda f: lambda *a, **k: ({SLOW}, f(*a, **k))[1]").value)
    elif isinstance(place, tuple):
        place[0].body.remove(place[1])
    else:
        return _change_a_value(place, rng)
    return True


def _after_futures(module):
    return max(
        (index + 1 for index, one in enumerate(module.body) if getattr(one, "module", "") == "__future__"), default=0
    )


KINDS = (
    *("slow body", "wrong body", "later call", "decorator", "default", "constant", "table", "class attribute"),
    *("removed override", "registry", "docstring"),
)


def trial(number):
    rng, kind = random.Random(number), KINDS[number % len(KINDS)]
    library = "yaml" if kind == "registry" else rng.choice(list(SETUPS))
    with harness.folder() as root:
        copy_library(root, library)
        program = (
            "import sys; sys.path[:0] = ['.', 'tests']; import work; print([work.first(), work.second(), work.third()])"
        )
        expected = harness.python(root, program).replace("HeaderTuple", "")
        harness.commit(root, {"tests/test_work.py": TESTS, "expected.txt": expected})
        files = sorted((root / library).rglob("*.py"))
        for _ in range(500):
            file = rng.choices(files, [one.stat().st_size for one in files])[0]
            if mutate(module := ast.parse(file.read_bytes()), kind, rng):
                file.write_text(ast.unparse(ast.fix_missing_locations(module)), encoding="utf-8")
                break
        else:
            return trial(number + 1000 * len(KINDS))
        options = (
            "--maremark-protocol=quick",
            "--maremark-seeds=1,2",
            "--maremark-margin=20%",
            "--maremark-explain=off",
        )
        run, decision = harness.gate(root, *options)
        checks = decision["benchmarks"] + decision["properties"]
        skipped = [one["id"] for one in checks if one["reason"] == "unaffected"]
        missed = bool(skipped and not run.code and harness.gate(root, "--maremark-all", *skipped, *options)[0].code)
    print(
        f"  {number}: {kind} in {file.relative_to(root)}: exit {run.code}, {len(skipped)} skipped{' MISSED' * missed}",
        flush=True,
    )
    return Counter(mutations=1, blocked=bool(run.code), checks=len(checks), skipped=len(skipped), missed=missed)


def main():
    # Only gross changes matter here, so two run at a time.
    with ThreadPoolExecutor(2) as pool:
        counts = sum(pool.map(trial, range(int(sys.argv[1]) if sys.argv[1:] else 200)), Counter())
    figure(
        "missed",
        f"{counts['missed']} of {counts['mutations']}; {counts['blocked']} were blocked",
        "0",
        not counts["missed"],
    )
    figure("checks skipped", f"{counts['skipped']} of {counts['checks']}")


if __name__ == "__main__":
    main()
