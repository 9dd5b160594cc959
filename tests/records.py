"""Records made by hand, for the scorer and the reports."""

import io
import random
from collections import Counter

import msgspec

from pytest_maremark.gate.scorer import score
from pytest_maremark.record import events
from pytest_maremark.record.environment import Environment
from pytest_maremark.record.reader import read_stream


def property_lines(name, outcomes):
    """One letter for each seed from 1: `.` passes, `s` skips, `x` xfails, and a capital fails with that witness."""
    for seed, letter in enumerate(outcomes, start=1):
        if letter in "sx":
            yield events.Skip(property_id=name, seed=seed, kind="skipped" if letter == "s" else "xfailed")
        elif letter == ".":
            yield events.Property(property_id=name, seed=seed, status="pass")
        else:
            yield events.Property(property_id=name, seed=seed, status="fail", witness=f"AssertionError#{letter}")


def observations(case, name, time, *, pairs=0, blocks=40, noise=0.002, seed=0, dataset=0):
    rng = random.Random(f"{case} {name} {time} {seed} {dataset}")
    return [
        events.Observation(
            case=case,
            implementation=name,
            dataset_id=dataset,
            repetition_id=repetition,
            block_id=block,
            cycle_id=block // 2,
            position=block % 2,
            elapsed_us=time * rng.lognormvariate(0, noise),
            iterations=1,
        )
        for repetition in (range(1, pairs + 1) if pairs else [0])
        for block in range(blocks)
    ]


def benchmark_lines(case, times, *, status="pass", pairs=0, yardstick=10.0, described=None, **options):
    lines = [events.Case(case=case, implementations=list(times), **(described or {}))]
    for name, time in times.items():
        if isinstance(time, str):
            lines.append(events.Validation(case=case, implementation=name, status=time))
            if time == "invalid":
                lines.append(events.ValidationFailure(case=case, implementation=name, reason="wrong"))
        else:
            lines += observations(case, name, time, pairs=pairs, **options)
    return [*lines, events.Yardstick(case=case, elapsed_us=yardstick), events.Benchmark(case=case, status=status)]


def side(name, properties=None, benchmarks=(), *, specs=None, extra=(), **header):
    properties, specs = properties or {}, specs or {}
    cases = dict.fromkeys(line.case for line in benchmarks)
    seeds = tuple(range(1, max(map(len, properties.values()), default=0) + 1))
    fields = {
        "run_id": name,
        "seeds": seeds,
        "hash_seed": 0,
        "suite_benchmarks": len(cases),
        "environment": Environment(semantic={"python": "3", "hypothesis": "6"}, performance={"cpu": "one"}),
        "tree": events.Tree(revision=name * 4, content=name),
        "plan": events.Plan(
            properties=[
                events.PlannedProperty(id=one, spec_hash=specs.get(one, one), fixture_hash="") for one in properties
            ],
            benchmarks=[
                events.PlannedBenchmark(id=one, spec_hash=specs.get(one, one), fixture_hash="") for one in cases
            ],
        ),
    }
    lines = [events.Run(**fields | header), *benchmarks, *extra, events.Audit()]
    lines += [line for one, outcomes in properties.items() for line in property_lines(one, outcomes)]
    return [*lines, events.Summary(run_id=lines[0].run_id, counts=Counter(line.type for line in lines))]


def encode(lines):
    return b"".join(msgspec.json.encode(line) + b"\n" for line in lines)


def load(lines, source="record.jsonl"):
    return read_stream(io.BytesIO(lines if isinstance(lines, bytes) else encode(lines)), source)


def decide(parent, patch, **options):
    return score(load(parent, "parent.jsonl"), load(patch, "patch.jsonl"), **options)


def save(path, lines):
    path.write_bytes(encode(lines))
    return path
