"""Histories of 64 commits with one or two planted steps, beside `asv find`; and ten commits of +1%.

python -m tests.quality.history [--histories N] [--asv N] [--busy]
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
from collections import Counter

from . import gate_suite, harness
from .harness import figure

COMMITS = 64
_LIBRARY = (
    "import workloads\ndef work():\n    _version = {edits}\n    workloads.{name}()\ndef other(): return {others}\n"
)
_ASV = {
    "version": 1,
    "project": "lib",
    "repo": ".",
    "branches": ["main"],
    "environment_type": "virtualenv",
    "matrix": {"req": {"numpy": ""}},
    "build_command": [],
    "install_command": [
        'python -c "import glob, shutil, site; '
        "[shutil.copy(one, site.getsitepackages()[0]) for one in glob.glob('{build_dir}/*.py')]\""
    ],
    "uninstall_command": [],
}


def make_history(root, name, steps, rng, environments):
    """A third of the commits edit the function that is timed, a third another, and a third the documents."""
    suite = {"benchmarks/__init__.py": "", "benchmarks/suite.py": "import lib\ndef time_work(): lib.work()\n"}
    suite["asv.conf.json"] = json.dumps(_ASV | {"env_dir": str(environments), "results_dir": str(root / ".benchmarks")})
    edits, units, shas = Counter(), 100, []
    for index in range(COMMITS + 1):
        edits[rng.choice(["edits", "others", "words"])] += 1
        units = round(units * steps.get(index, 1))
        harness.write(
            root,
            suite
            | {
                "pytest.ini": "[pytest]\npythonpath = .\n",
                "lib.py": _LIBRARY.format(name=name, edits=edits["edits"], others=edits["others"]),
                "workloads.py": gate_suite.WORKLOADS.replace("PLANTED = {}", f"PLANTED = {{{name!r}: {units - 100}}}"),
                "README.md": str(edits["words"]),
            },
        )
        shas.append(harness.commit(root, {}))
    return shas


def ours(root, shas):
    run = harness.pytest(root, f"--maremark-history={shas[0]}..HEAD")
    assert run.code in (0, 1), run.output
    return run, json.loads((root / ".maremark/history/history.json").read_text(encoding="utf-8"))


def asv_find(root, shas):
    for command in (["machine", "--yes"], ["find", f"{shas[0]}..main", "suite.time_work"]):
        output = subprocess.run(
            [sys.executable, "-m", "asv", *command], cwd=root, capture_output=True, text=True, check=False
        ).stdout
    return re.search(r"Greatest regression found: (\w+)", output)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=20)
    parser.add_argument("--asv", type=int, default=20, help="of them, for `asv find` too")
    parser.add_argument("--busy", action="store_true", help="keep another core busy")
    options, counts, costs = parser.parse_args(), Counter(), []
    with harness.load(options.busy) as label, harness.folder() as environments:
        for number, name in enumerate(gate_suite.NAMES[: options.histories]):
            rng = random.Random(number)
            steps = {index: rng.uniform(1.05, 1.3) for index in rng.sample(range(1, COMMITS + 1), 1 + number % 2)}
            with harness.folder() as root:
                shas = make_history(root, name, steps, rng, environments)
                (run, found), planted = ours(root, shas), {shas[index] for index in steps}
                named = {one["commit"] for one in found["steps"]}
                counts += Counter(planted=len(planted), named=len(named & planted), false=len(named - planted))
                costs.append(run.seconds / harness.pytest(root, f"--maremark-against={shas[0]}").seconds)
                if number < options.asv:
                    answer = asv_find(root, shas)
                    counts += Counter(asv_histories=1, asv_right=any(one.startswith(answer) for one in planted))
            right, false = len(named & planted), len(named - planted)
            print(
                f"  {name}: {right} of {len(planted)}, {false} false, {run.seconds:.0f} s, {costs[-1]:.1f}x", flush=True
            )
        figure(
            f"{label}: steps",
            dict(counts),
            "95% named, 1 false",
            counts["named"] >= 0.95 * counts["planted"] and counts["false"] <= 1,
        )
        figure(
            f"{label}: against one gate run",
            f"median {statistics.median(costs):.1f}, at most {max(costs):.1f}",
            "8",
            max(costs) <= 8,
        )
        with harness.folder() as root:
            shas = make_history(root, "wrap_text", dict.fromkeys(range(5, 65, 6), 1.01), random.Random(0), environments)
            run, found = ours(root, shas)
            figure(
                f"{label}: ten commits of +1%",
                run.output[run.output.rfind("\n", 0, run.output.find(", over 64")) :],
                "slower",
                run.code == 1,
            )


if __name__ == "__main__":
    main()
