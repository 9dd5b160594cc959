"""What the gate adds to a suite of ordinary tests, beside plain pytest in turns.

python -m tests.quality.user_run [passing] [failing]

The tests do almost nothing, which is the hardest case for a limit that is a share of pytest's own time.
"""

import statistics

from . import harness
from .harness import figure

PER_MODULE = 100
LIBRARY = "LIMIT = 10\n\n" + "".join(f"def f{n}(x):\n    return x + {n}\n\n" for n in range(40))
PATCHES = {
    "a document": {"README.md": "Other words.\n"},
    "a function's body": {"lib.py": LIBRARY.replace("return x + 7\n", "return 7 + x\n")},
    "a constant": {"lib.py": LIBRARY.replace("LIMIT = 10", "LIMIT = 11")},
}


def suite(root, count):
    def module(number):
        tests = (
            f"def test_{n}():\n    assert lib.f{n % 40}({number}) == {number + n % 40}\n" for n in range(PER_MODULE)
        )
        return "import lib\n\n" + "\n".join(tests)

    files = {f"tests/test_{number}.py": module(number) for number in range(count // PER_MODULE)}
    harness.commit(root, {"lib.py": LIBRARY, "README.md": "Words.\n", **files})


def compare(root, name, patch, *, rounds, factor, seconds, code):
    harness.write(root, patch)
    harness.pytest(root)
    pairs = []
    for number in range(rounds):
        jobs = [lambda: harness.pytest(root), lambda: harness.gate(root, against="HEAD")[0]]
        runs = [job() for job in jobs[:: -1 if number % 2 else 1]][:: -1 if number % 2 else 1]
        assert [run.code for run in runs] == [code, code], runs[1].output
        pairs.append([run.seconds for run in runs])
    plain, gate = map(statistics.median, zip(*pairs, strict=True))
    limit = factor * plain + seconds
    figure(name, f"{gate:.2f} s; plain pytest, {plain:.2f} s", f"{limit:.2f} s", gate <= limit)
    harness.git(root, "checkout", "-q", ".")


def passing(root):
    for count, rounds in ((2_000, 7), (20_000, 3)):
        suite(root, count)
        for name, patch in PATCHES.items():
            compare(root, f"{count:,} tests, {name}", patch, rounds=rounds, factor=1.15, seconds=1, code=0)


def failing(root):
    for count, rounds in ((2_000, 3), (20_000, 1)):
        suite(root, count)
        # Each of these ten functions has three tests in each of 17 modules.
        library = LIBRARY
        for n in range(10):
            library = library.replace(f"return x + {n}\n", f"return x + {n} + (x < 17)\n")
        compare(root, f"{count:,} tests, 510 fail", {"lib.py": library}, rounds=rounds, factor=2.5, seconds=10, code=1)


if __name__ == "__main__":
    harness.run_chosen(passing, failing)
