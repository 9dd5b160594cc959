"""Works out what a record says before anything runs: the plan, the environment and the errors of collection.

The plan lists the *checks*, which are the benchmarks and properties. Each has hashes of its *spec*, the test code that
defines it, so that an edit by the patch shows. A *closure* is all of the spec that a test or its fixtures use. Its
`helpers` are the checking functions and data files that it relies on outside the spec.
"""

import contextlib
import inspect
from collections import defaultdict
from collections.abc import Sequence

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

_PROSE_SUFFIXES = (".md", ".rst")


def make_plan(context: Context, items: Sequence[pytest.Item], *, with_code_digests: bool = False) -> Plan:
    """Returns the plan for running these items. On request, each benchmark gets a digest of the code it can run."""
    plan = Plan(tests=[item.nodeid for item in items if kind_of(item) == "test"])
    checks = [item for item in items if kind_of(item) != "test"]
    code_digests = None
    if with_code_digests and any(is_benchmark(item) for item in checks):
        code_digests = _code_digests(context)
    test_modules = {relative(context, item.path) for item in checks}
    index = SpecIndex(context.root, context.layout, test_modules)

    seeds_by_property: dict[str, list[int]] = defaultdict(list)
    for item in checks:
        assert isinstance(item, pytest.Function)
        seeded = item.stash.get(SEEDED, None)
        if seeded is None:
            plan.benchmarks.append(_plan_benchmark(context, index, item, code_digests))
            continue
        if seeded.property_id not in seeds_by_property:
            plan.properties.append(_plan_property(context, index, item, seeded.property_id))
        seeds_by_property[seeded.property_id].append(seeded.seed)

    for planned in plan.properties:
        seeds = tuple(sorted(seeds_by_property[planned.id]))
        if seeds != context.settings.seeds:  # A plan names them only where they are not the run's whole schedule.
            planned.seeds = seeds
    plan.properties.sort(key=lambda planned: planned.id)
    return plan


def _plan_property(context: Context, index: SpecIndex, item: pytest.Function, property_id: str) -> PlannedProperty:
    source = spec_source_of(context, item)
    test_closure, fixture_closure = index.closures(source)
    helpers = fixture_closure.helpers | test_closure.helpers
    return PlannedProperty(
        id=property_id,
        helpers=dict(sorted(helpers.items())),
        spec_hash=_spec_hash(source, test_closure),
        fixture_hash=fixture_closure.digest,
    )


def _plan_benchmark(
    context: Context, index: SpecIndex, item: pytest.Function, code_digests: Digests | None
) -> PlannedBenchmark:
    source = spec_source_of(context, item)
    test_closure, fixture_closure = index.closures(source)
    planned = PlannedBenchmark(
        id=item.nodeid,
        spec_hash=_spec_hash(source, test_closure),
        fixture_hash=fixture_closure.digest,
        asv=hasattr(item.obj, "maremark_found_by_asv"),
    )
    with contextlib.suppress(TypeError, ValueError):  # A wrong marker fails its own test, and not the plan.
        marker_options = options_of(item)
        planned.margin = marker_options.margin
        planned.protocol = marker_options.protocol
    if code_digests:
        top_level_name = source.names[0]
        planned.code = code_digests.of(((source.path, top_level_name), *source.fixtures))
    return planned


def _spec_hash(source: SpecSource, test_closure: Closure) -> str:
    return digest([test_closure.digest, source.effort])


def spec_source_of(context: Context, item: pytest.Function) -> SpecSource:
    """Returns where the spec of a check starts: at its function and its fixtures."""
    module = relative(context, item.path)
    class_names = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    names = (*class_names, item.originalname)

    fixtures = []
    for file, top_level_name in _fixture_definitions(context, item):
        if top_level_name not in names:  # A fixture inside the test's own class comes with that class.
            fixtures.append((file, top_level_name))
    # A benchmark that was written for asv lists the names in its module that play the part of fixtures.
    for name in getattr(item.obj, "maremark_spec_names", ()):
        fixtures.append((module, name))

    effort = Effort()
    if is_hypothesis(item):
        from pytest_maremark.properties.inside.hypothesis_private import effort_of

        effort = Effort(*effort_of(item.obj, item.cls))
    return SpecSource(module, names, tuple(fixtures), effort)


def _fixture_definitions(context: Context, item: pytest.Function) -> list[tuple[str, str]]:
    """Returns, for each fixture of the item, its file and the top-level function or class that holds it."""
    definitions = set()
    for function in pytest_private.fixture_functions(item):
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code:
            top_level_name = code.co_qualname.partition(".")[0]
            definitions.add((relative(context, code.co_filename), top_level_name))
    return sorted(definitions)


def _code_digests(context: Context) -> Digests | None:
    """Returns an object that hashes the code which a benchmark can run, or None unless the tree is a repository."""
    if git.top_level(context.root) != context.root:
        return None
    imported_paths = set()
    for file in module_files().values():
        is_in_the_project = file.startswith(str(context.root)) and "-packages" not in file
        if is_in_the_project and file.endswith(".py"):
            imported_paths.add(relative(context, file))

    def is_another_input(path: str) -> bool:
        return path not in imported_paths and not path.endswith(_PROSE_SUFFIXES)

    digest_of_other_inputs = git.digest_of(git.working_entries(context.root), is_another_input)
    return Digests(Index(context.root), imported_paths, digest_of_other_inputs)


def capture_environment(config: pytest.Config) -> environment.Environment:
    """Returns the environment, with what the project's hooks add to it."""
    captured = environment.capture()
    config.hook.pytest_maremark_environment(config=config, environment=captured)
    # A hook may add any object. The way through JSON turns it into a value that a record can store.
    encoded = msgspec.json.encode(captured, enc_hook=show)
    return msgspec.json.decode(encoded, type=environment.Environment)


def collection_error(report: pytest.CollectReport) -> CollectionError:
    return CollectionError(module=clip(report.nodeid), message=load_error_in(report))
