"""Makes a worker's first message, which tells the controller what it has collected.

The worker's *assignment* says how it runs pytest, and on which items (`runner/workers/messages.py`). A *trace* holds
what the process ran and read, and the *tracing pass* takes one of each benchmark and property
(`runner/comparison/tracing_pass.py`).
"""

from collections.abc import Sequence

import pytest

from pytest_maremark.effects import entering
from pytest_maremark.plugin.recording.planning import capture_environment, make_plan, spec_source_of
from pytest_maremark.plugin.recording.uncollected import COLLECTION_TALLY
from pytest_maremark.record.events import CollectionError
from pytest_maremark.runner.items.context import Context, context_of, relative
from pytest_maremark.runner.items.hookspecs import files_with_our_hooks
from pytest_maremark.runner.items.kinds import SEEDED, kind_of
from pytest_maremark.runner.workers.interpreter import safe_preloads
from pytest_maremark.runner.workers.messages import Assignment, Collected, RunItem
from pytest_maremark.session.codes import module_files
from pytest_maremark.source.reach.tracing import Trace
from pytest_maremark.source.spec.closures import SpecSource
from pytest_maremark.source.spec.configuration import (
    read_deciding_settings,
    read_gate_settings,
    read_whole_configuration,
)

from .forks import can_be_forked


def describe_collection(
    config: pytest.Config,
    assignment: Assignment,
    items: Sequence[pytest.Item],
    errors: list[CollectionError],
    collection_trace: Trace,
) -> Collected:
    """Returns the message. Only a worker that has collected the whole selection fills in all of it."""
    context = context_of(config)
    message = Collected(errors=errors, audit=assignment.pins.audit(), can_fork=_can_fork(assignment))
    if assignment.only is not None:
        return message

    message.trace = collection_trace
    message.imported = module_files()
    message.order = _tracing_pass_requests(items, assignment)
    message.whole_configuration = read_whole_configuration(config.inipath)
    message.hook_files = files_with_our_hooks(config, assignment.pins.tree)
    why_nothing_is_timed = config.stash[COLLECTION_TALLY].why_nothing_is_timed(items)
    message.notes = [why_nothing_is_timed] if why_nothing_is_timed else []
    message.plan = make_plan(context, items)
    message.spec_sources = _spec_sources_of_properties(context, items)
    message.environment = capture_environment(config)
    message.settings = read_gate_settings(config.inipath)
    message.pytest_settings = read_deciding_settings(config.inipath)
    message.spec_rules = context.spec_rules
    message.modules = _test_modules(context, errors)
    message.preload = safe_preloads()
    return message


def _can_fork(assignment: Assignment) -> bool:
    """Returns whether forks of this worker can stand in for fresh ones. They must not share a temporary file."""
    if not can_be_forked(assignment.workspace):
        return False
    # That has searched only the workspace. Of files in the user's real temporary folder, only our audit hook knows.
    if assignment.clearance.shares_the_temporary_folder and entering.observer:
        return not entering.observer.has_made_temporary_files
    return True


def _tracing_pass_requests(items: Sequence[pytest.Item], assignment: Assignment) -> list[RunItem]:
    """Returns a request for each benchmark and for the first seed of each property, in pytest's order."""
    requests = []
    for item in items:
        kind = kind_of(item)
        if kind == "benchmark":
            requests.append(RunItem(id=item.nodeid, kind=kind))
        elif kind == "property":
            property_id, seed = item.stash[SEEDED]
            if seed == assignment.settings.seeds[0]:
                requests.append(RunItem(id=item.nodeid, kind=kind, property_id=property_id, seed=seed))
    return requests


def _spec_sources_of_properties(context: Context, items: Sequence[pytest.Item]) -> dict[str, SpecSource]:
    # All seeds of a property have the same spec, so one item stands for them.
    item_by_property = {item.stash[SEEDED].property_id: item for item in items if SEEDED in item.stash}
    sources = {}
    for property_id, item in item_by_property.items():
        if isinstance(item, pytest.Function):
            sources[property_id] = spec_source_of(context, item)
    return sources


def _test_modules(context: Context, errors: Sequence[CollectionError]) -> list[str]:
    """Returns the files that hold tests, including those whose tests are deselected and those that do not load."""
    config = context.config
    collected_items = config.stash[COLLECTION_TALLY].collected
    paths = {item.path for item in collected_items if isinstance(item, pytest.Function)}
    paths |= {config.rootpath / error.module for error in errors}
    return sorted(relative(context, path) for path in paths)
