"""Running suites that were written for pytest-benchmark, CodSpeed or asv, without any change to them.

For pytest-benchmark and CodSpeed:

- `stand_ins.py` supplies their flags, markers, fixtures and modules where they are absent. It loads on every start.
- `flags.py` lets a project's own `conftest.py` believe that `--benchmark-only` and `--codspeed` were given.
- `fixture.py` is their `benchmark` fixture, and `rounds.py` holds the calls that a test asks of it. A call that may be
  repeated freely goes the way of `bench`. Any other goes to `reruns.py`, which runs the test again for each sample.
- `stats.py` is `benchmark.stats`, and `saved_runs.py` writes their JSON files.

For asv:

- `asv.py` collects a suite as pytest items, and `asv_running.py` runs one of them.
- `asv_caches.py` handles `setup_cache`, and `asv_alone.py` measures each value in a process of its own.
- `asv_private.py` holds every use of asv_runner.

PYTEST_DONT_REWRITE
"""
