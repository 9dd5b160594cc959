"""What a run's header says before anything runs: its plan, selection and environment."""

import contextlib
import inspect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import pytest

from pytest_maremark.record import environment
from pytest_maremark.record.events import CollectionError, Plan, PlannedBenchmark, PlannedProperty
from pytest_maremark.record.text import clip, digest, show
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.context import Context, relative
from pytest_maremark.runner.items.failures import load_error_in
from pytest_maremark.runner.items.kinds import SEEDED, is_benchmark, is_hypothesis, kind_of, options_of
from pytest_maremark.session.codes import module_files
from pytest_maremark.source.reach.digests import Digests
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.spec.closures import Closure, Effort, SpecIndex, SpecSource
from pytest_maremark.source.trees import git


def make_plan(context: Context, items: Sequence[pytest.Item], *, with_code_digests: bool = False) -> Plan:
    plan = Plan(tests=[item.nodeid for item in items if kind_of(item) == "test"])
    items = [item for item in items if kind_of(item) != "test"]
    digests = _code_digests(context) if with_code_digests and any(map(is_benchmark, items)) else None
    index = SpecIndex(context.root, context.layout, {relative(context, path) for path in {one.path for one in items}})
    seeds: dict[str, list[int]] = defaultdict(list)
    for item in items:
        assert isinstance(item, pytest.Function)
        if seeded := item.stash.get(SEEDED, None):
            if seeded.property_id not in seeds:
                source = source_of(context, item)
                test, fixtures = index.closures(source)
                helpers = dict(sorted((fixtures.helpers | test.helpers).items()))
                hashes = _hashes(source, test, fixtures)
                plan.properties.append(PlannedProperty(id=seeded.property_id, helpers=helpers, **hashes))
            seeds[seeded.property_id].append(seeded.seed)
        else:
            source = source_of(context, item)
            planned = PlannedBenchmark(id=item.nodeid, **_hashes(source, *index.closures(source)))
            planned.asv = hasattr(item.obj, "maremark_found_by_asv")
            with contextlib.suppress(TypeError, ValueError):  # a wrong marker fails its own test
                planned.margin, planned.protocol = options_of(item)[:2]
            if digests:
                planned.code = digests.of(((source.path, source.names[0]), *source.fixtures))
            plan.benchmarks.append(planned)
    for one in plan.properties:
        own = tuple(sorted(seeds[one.id]))
        one.seeds = None if own == context.settings.seeds else own
    plan.properties.sort(key=lambda planned: planned.id)
    return plan


def _hashes(source: SpecSource, test: Closure, fixtures: Closure) -> dict[str, Any]:
    return {"spec_hash": digest([test.digest, source.effort]), "fixture_hash": fixtures.digest}


def source_of(context: Context, item: pytest.Function) -> SpecSource:
    names = (*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.originalname)
    fixtures = tuple(one for one in _fixtures_of(context, item) if one[1] not in names)
    fixtures += tuple((relative(context, item.path), name) for name in getattr(item.obj, "maremark_spec_names", ()))
    effort = Effort()
    if is_hypothesis(item):
        from pytest_maremark.properties.inside.hypothesis_private import effort_of

        effort = Effort(*effort_of(item.obj, item.cls))
    return SpecSource(relative(context, item.path), names, fixtures, effort)


def _fixtures_of(context: Context, item: pytest.Function) -> list[tuple[str, str]]:
    """The file and the top-level name of each."""
    codes = (getattr(inspect.unwrap(one), "__code__", None) for one in pytest_private.fixture_functions(item))
    return sorted({(relative(context, code.co_filename), code.co_qualname.partition(".")[0]) for code in codes if code})


def _code_digests(context: Context) -> Digests | None:
    if git.top_level(context.root) != context.root:
        return None
    files = (file for file in module_files().values() if file.startswith(str(context.root)))
    imported = {relative(context, file) for file in files if file.endswith(".py") and "-packages" not in file}
    others = git.digest_of(
        git.working_entries(context.root), lambda path: path not in imported and not path.endswith((".md", ".rst"))
    )
    return Digests(Index(context.root), imported, others)


def capture_environment(config: pytest.Config) -> environment.Environment:
    captured = environment.capture()
    config.hook.pytest_maremark_environment(config=config, environment=captured)
    return msgspec.json.decode(msgspec.json.encode(captured, enc_hook=show), type=environment.Environment)


def collection_error(report: pytest.CollectReport) -> CollectionError:
    return CollectionError(module=clip(report.nodeid), message=load_error_in(report))
