"""What a run's header says before anything runs: its plan, selection and environment."""

import contextlib
import inspect
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ..experiment.work import Ran
from ..reach.digests import Digests
from ..reach.names import Names
from ..record import environment
from ..record.events import CollectionError, Plan, PlannedBenchmark, PlannedProperty
from ..record.text import clip, digest, show
from ..spec.closures import Closure, SpecIndex
from ..trees import git
from . import pytest_private
from .context import Context
from .kinds import SEEDED, is_benchmark, is_hypothesis, kind_of, options_of
from .traces import imported_modules


def relative(context: Context, path: Path | str) -> str:
    return Path(os.path.relpath(os.path.realpath(path), context.root)).as_posix()


def make_plan(context: Context, items: Sequence[pytest.Item], *, with_code_digests: bool = False) -> Plan:
    plan = Plan(tests=[item.nodeid for item in items if kind_of(item) == "test"])
    items = [item for item in items if kind_of(item) != "test"]
    digests = _code_digests(context) if with_code_digests and any(map(is_benchmark, items)) else None
    paths = {path: relative(context, path) for path in {item.path for item in items}}
    index = SpecIndex(context.root, context.layout, paths.values())
    seeds: dict[str, list[int]] = defaultdict(list)
    for item in items:
        assert isinstance(item, pytest.Function)
        if seeded := item.stash.get(SEEDED, None):
            if seeded.property_id not in seeds:
                test, fixtures = _closures(context, index, paths[item.path], item)
                helpers = dict(sorted((fixtures.helpers | test.helpers).items()))
                hashes = _hashes(item, test, fixtures)
                plan.properties.append(PlannedProperty(id=seeded.property_id, helpers=helpers, **hashes))
            seeds[seeded.property_id].append(seeded.seed)
        else:
            planned = PlannedBenchmark(
                id=item.nodeid, **_hashes(item, *_closures(context, index, paths[item.path], item))
            )
            with contextlib.suppress(TypeError, ValueError):  # a wrong marker fails its own test
                planned.margin, planned.protocol = options_of(item)[:2]
            if digests:
                top = next(node.name for node in item.listchain() if isinstance(node, pytest.Class | pytest.Function))
                planned.code = digests.of(((paths[item.path], top.partition("[")[0]), *_fixtures_of(context, item)))
            plan.benchmarks.append(planned)
    for one in plan.properties:
        own = tuple(sorted(seeds[one.id]))
        one.seeds = None if own == context.settings.seeds else own
    plan.properties.sort(key=lambda planned: planned.id)
    return plan


def _hashes(item: pytest.Function, test: Closure, fixtures: Closure) -> dict[str, Any]:
    spec = [test.digest]
    if is_hypothesis(item):
        from ..properties.hypothesis_private import effort

        spec.append(effort(item.obj, item.cls))
    return {"spec_hash": digest(spec), "fixture_hash": fixtures.digest}


def _closures(context: Context, index: SpecIndex, path: str, item: pytest.Function) -> tuple[Closure, Closure]:
    names = (*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.originalname)
    fixtures = tuple(one for one in _fixtures_of(context, item) if one[1] not in names)
    return index.of_test(path, names), index.of_fixtures(path, fixtures)


def _fixtures_of(context: Context, item: pytest.Function) -> list[tuple[str, str]]:
    """The file and the top-level name of each."""
    codes = (getattr(inspect.unwrap(one), "__code__", None) for one in pytest_private.fixture_functions(item))
    return sorted({(relative(context, code.co_filename), code.co_qualname.partition(".")[0]) for code in codes if code})


def _code_digests(context: Context) -> Digests | None:
    if git.top_level(context.root) != context.root:
        return None
    others = git.digest_of(git.working_entries(context.root), lambda path: not path.endswith((".py", ".md", ".rst")))
    imported = (relative(context, file) for file in imported_modules().values() if file.startswith(str(context.root)))
    return Digests(Names(context.root, context.layout.files), imported, others)


def digest_of_timed_spec(context: Context, item: pytest.Item, ran: Iterable[Ran]) -> str:
    index = SpecIndex(context.root, context.layout, [relative(context, item.path)])
    files = {file: relative(context, file) for file in {one.file for one in ran}}
    own = [one for one in ran if files[one.file] in index.files]
    named = index.digest_of_functions((files[one.file], one.name) for one in own if not one.digest)
    return digest([named, sorted(one.digest for one in own if one.digest)])


def capture_environment(config: pytest.Config) -> environment.Environment:
    captured = environment.capture()
    config.hook.pytest_maremark_environment(config=config, environment=captured)
    return msgspec.json.decode(msgspec.json.encode(captured, enc_hook=show), type=environment.Environment)


def collection_error(report: pytest.CollectReport) -> CollectionError:
    lines = report.longreprtext.splitlines() or [""]
    # The last traceback's exception: a syntax error's source comes before it, and a long message's rest after.
    marked = itertools.dropwhile(lambda line: not line.startswith("E "), reversed(lines))
    block = [line[1:].strip() for line in itertools.takewhile(lambda line: line.startswith("E "), marked)][::-1]
    named = block[-1:] if block and block[0].startswith('File "') else block
    last = named[0] if named else lines[-1]
    return CollectionError(module=clip(report.nodeid), message=clip(last, 300))
