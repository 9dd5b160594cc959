"""The tuner on real timings: a known optimum beside Optuna's TPE, identical candidates, and the GEMM.

python -m tests.quality.tuning [optimum] [identical] [gemm]     (optimum needs `pip install optuna`)
"""

import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from pytest_maremark.cli.main import main as maremark

from . import harness
from .harness import figure

SPACE = {"x": range(10), "y": range(10), "z": range(5)}
RUNS = 10


def work(run, x, y, z):
    """Loop steps: a tilted bowl with ripples, whose one optimum moves with the run."""
    rng = random.Random(run)
    dx, dy, dz = (value - rng.choice(SPACE[name]) for name, value in zip(SPACE, (x, y, z), strict=True))
    bowl = 0.06 * math.sqrt(dx**2 + dy**2 + dx * dy + 2 * dz**2)
    return round(1000 * (1 + bowl + 0.03 * ((dx + 2 * dy + dz) % 3 != 0)))


def build(run, **point):
    steps = range(work(run, **point))

    def candidate(_):
        total = 0
        for _ in steps:
            total ^= 5
        return 1

    return candidate


KNOWN = """
import functools, pytest
from tests.quality.tuning import RUNS, SPACE, build

@pytest.mark.parametrize("run", range(RUNS))
def test_search(bench, run):
    bench.tune(functools.partial(build, run), SPACE, workload=None, max_measurements={budget})

@pytest.mark.parametrize("run", range(3))
def test_exhaustive(bench, run):
    bench.tune(functools.partial(build, run), SPACE, workload=None, max_candidates=500)
"""
IDENTICAL = """
import json, pytest

@pytest.mark.parametrize("run", range(40))
def test_identical(bench, run):
    def build(copy):  # code and data of its own, as real candidates have
        names = {"json": json, "data": [{"id": n, "text": str(n)} for n in range(50)]}
        exec("def candidate(_): return len(json.dumps(data)) + sum(one['id'] for one in data)", names)
        return names["candidate"]
    bench.tune(build, {"copy": range(50)}, workload=None)
"""
BESIDE_BLAS = """
import pytest
from candidates import Gemm
from problems import Shape, matrices, reference, within_bound
from test_gemm import kernel_cache, one_blas_thread

@pytest.mark.parametrize("shape", [(257,) * 3, (384,) * 3, (509, 701, 307), (768,) * 3, (1000, 300, 900), (1024,) * 3])
def test_beside_blas(bench, kernel_cache, shape):
    both = {{"openblas": lambda problem: problem.a @ problem.b, "tuned": Gemm(kernel_cache, "end_to_end", **{best})}}
    bench.compare(both, matrices(Shape(*shape)), oracle=reference, check=within_bound)
"""


def document(root, *args):
    with harness.folder() as out:
        repository = Path(__file__).parents[2]
        run = harness.pytest(
            root, "--maremark", f"--maremark-out={out / 'record'}", f"-opythonpath={repository}", *args
        )
        assert run.code == 0, run.output
        maremark(["report", str(out / "record"), str(out / "report.json")])
        return json.loads((out / "report.json").read_text(encoding="utf-8"))


def tpe(run, measurements):
    """Each trial is the median of five batches that are about as long as ours, after one to warm up."""
    import optuna

    def objective(trial):
        candidate = build(run, **{name: trial.suggest_int(name, 0, len(values) - 1) for name, values in SPACE.items()})
        times = []
        for _ in range(6):
            start = time.perf_counter()
            for _ in range(10):
                candidate(None)
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=run))
    study.optimize(objective, n_trials=measurements // 5)
    return study.best_params


def optimum(root):
    harness.write(root, {"test_a.py": KNOWN.format(budget=None)})
    exhaustive = statistics.median(one["measurements"] for one in document(root, "-k", "exhaustive")["tunings"])
    harness.write(root, {"test_a.py": KNOWN.format(budget=exhaustive // 5)})
    tunings = document(root, "-k", "search")["tunings"]
    used = max(one["measurements"] for one in tunings)
    figure("measurements", f"at most {used} against {exhaustive} for all 500", "a fifth", used <= exhaustive / 5)
    near = sum(work(run, **one["best"]) <= 1030 for run, one in enumerate(tunings))
    figure("within 3% of the optimum", f"{near} of {RUNS}", "9 of 10", near >= 0.9 * RUNS)
    near = sum(work(run, **tpe(run, exhaustive // 5)) <= 1030 for run in range(RUNS))
    figure("by Optuna's TPE, on that budget", f"{near} of {RUNS}")


def identical(root):
    harness.write(root, {"test_a.py": IDENTICAL})
    confirmed = sum(one["confirmed"] for one in document(root)["tunings"])
    figure("a gain confirmed among 50 identical candidates", f"{confirmed} of 40", "1 of 40", confirmed <= 1)


def gemm(root):
    shutil.copytree(Path(__file__).parents[2] / "docs/examples/gemm", root, dirs_exist_ok=True)
    # These would hold OpenBLAS to another kernel than the one that it picks for this processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        harness.ENVIRONMENT.pop(name, None)
    asking = "import numpy, threadpoolctl; print(*(one['architecture'] for one in threadpoolctl.threadpool_info()))"
    figure(
        "OpenBLAS's kernel",
        subprocess.check_output([sys.executable, "-c", asking], env=harness.ENVIRONMENT, text=True).strip(),
    )
    (tuning,) = document(root, "-k", "end_to_end")["tunings"]
    print(f"  {tuning['best']}, of {len(tuning['candidates'])} candidates in {tuning['seconds']:.0f} s")
    harness.write(root, {"test_beside.py": BESIDE_BLAS.format(best=tuning["best"])})
    speeds = [1 / one["ratio"] for one in document(root, "test_beside.py")["comparisons"]]
    text = f"{statistics.geometric_mean(speeds):.2f} ({', '.join(f'{one:.2f}' for one in speeds)})"
    is_met = statistics.geometric_mean(speeds) >= 0.9 and max(speeds) > 1
    figure("its speed against OpenBLAS on held-out shapes", text, "0.9, and above 1 on some", is_met)


if __name__ == "__main__":
    harness.run_chosen(optimum, identical, gemm)
