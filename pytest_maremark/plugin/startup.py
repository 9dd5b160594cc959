"""Sets up a pytest process that records: `pytest --maremark`, or a worker of the gate.

`prepare` runs before any conftest.py is imported. `configure` runs once all options are known, and registers the
plugins of `recording/`.

The *import pins* make the process import the project from this tree, and not from an installed copy
(`source/trees/imports.py`). A *contract* fixes the commits and the seeds of two separate runs (`record/decision.py`).
"""

import contextlib
import os
import sys

import msgspec
import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.benchmarks.compat.flags import BenchmarkFlags
from pytest_maremark.plugin.controller.controlling import is_the_program
from pytest_maremark.plugin.recording.uncollected import COLLECTION_TALLY, CollectionTally
from pytest_maremark.runner.items.context import (
    CONTEXT,
    Context,
    as_usage_error,
    context_of,
    invocation_of,
    settings_of,
)
from pytest_maremark.runner.items.hookspecs import WORKER
from pytest_maremark.settings import Settings
from pytest_maremark.source.spec.contract import read_contract, settings_under
from pytest_maremark.source.trees.files import list_files, tree_root
from pytest_maremark.source.trees.imports import ImportPins, pins_for

BENCHMARK_FLAGS = pytest.StashKey[BenchmarkFlags]()
_IMPORT_PINS = pytest.StashKey[ImportPins]()

_RESTARTED_VARIABLE = "MAREMARK_RESTARTED"
"""It is set for an interpreter that we restart, which must not restart again."""


def prepare(config: pytest.Config) -> None:
    """Does what must come before any conftest.py is imported. It may restart the interpreter."""
    options = config.known_args_namespace
    stand_ins.replace_plugins(config)
    # A run of benchmarks and properties alone covers less than the whole suite, by design.
    options.cov_fail_under = 0
    if config.pluginmanager.has_plugin(WORKER):  # A worker is started with its import pins and its hash seed.
        options.cov_source = []
    else:
        with as_usage_error():
            import_pins = _find_import_pins(config)
            _restart_if_needed(config, import_pins)
            _apply_import_pins(config, import_pins)
    config.stash[BENCHMARK_FLAGS] = BenchmarkFlags(config)


def _find_import_pins(config: pytest.Config) -> ImportPins:
    root = tree_root(config.rootpath)
    files = list_files(root)
    project_folder = config.rootpath.resolve().relative_to(root).as_posix().removesuffix(".")
    return pins_for(root, files, project_folder)


def _restart_if_needed(config: pytest.Config, import_pins: ImportPins) -> None:
    """Replaces this process if its hash seed is wrong, or if it has imported the project from another place.

    The hash seed changes what a property's seed draws, and is fixed only when an interpreter starts.
    """
    was_restarted = os.environ.pop(_RESTARTED_VARIABLE, None) is not None
    if was_restarted or not is_the_program(config):
        return
    settings = _settings_under_contract(config, config.known_args_namespace.maremark_contract)
    hash_seed = str(settings.hash_seed)
    if os.environ.get("PYTHONHASHSEED") == hash_seed and not import_pins.audit().foreign:
        return
    variables = {**import_pins.environment(os.environ), "PYTHONHASHSEED": hash_seed, _RESTARTED_VARIABLE: "1"}
    system.replace_process([sys.executable, *sys.orig_argv[1:]], {**os.environ, **variables})


def _apply_import_pins(config: pytest.Config, import_pins: ImportPins) -> None:
    """Keeps the project's modules pinned to this tree until pytest ends."""
    cleanup = contextlib.ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(import_pins.applied())
    config.stash[_IMPORT_PINS] = import_pins


def _settings_under_contract(config: pytest.Config, contract_path: str | None) -> Settings:
    if contract_path is None:
        return settings_of(config)
    return settings_under(read_contract(contract_path), settings_of(config), invocation_of(config).settings)


def configure(config: pytest.Config, *, recording: bool) -> None:
    """Registers the plugins that collect, run and record checks.

    A *check* is a benchmark or a property. A property runs once for each random seed, under an id such as
    `test_a[seed=3]`. Without `recording`, this is plain pytest with such an id on its command line, as IDEs give it.
    That id only has to be collected.
    """
    from pytest_maremark.plugin.recording.collection import SeedCollector
    from pytest_maremark.plugin.recording.running_items import ItemRunner

    plugins = config.pluginmanager
    with as_usage_error():
        if not recording:
            plugins.register(SeedCollector(context_of(config)))
            return

        context = _recording_context(config)
        config.stash[CONTEXT] = context
        config.option.continue_on_collection_errors = True
        # pytest-randomly would reseed from the clock, differently for the parent and for the patch.
        config.option.randomly_seed = context.settings.seeds[0]
        config.option.randomly_reset_seed = False

        plugins.register(SeedCollector(context))
        plugins.register(ItemRunner(context), "maremark-items")  # `entry.py` knows a recording by this name.
        plugins.register(config.stash[BENCHMARK_FLAGS])
        tally = config.stash.setdefault(COLLECTION_TALLY, CollectionTally(context))
        plugins.register(tally)

        asv_folder = context.spec_rules.asv_folder
        if asv_folder:
            from pytest_maremark.benchmarks.compat.asv import AsvSuite

            plugins.register(AsvSuite(config, (context.root / asv_folder).resolve()))

        if not plugins.has_plugin(WORKER):  # A worker sends its events to the controller, which records them.
            from pytest_maremark.plugin.recording.recorder import register_recorder

            register_recorder(context, config.stash[_IMPORT_PINS])


def _recording_context(config: pytest.Config) -> Context:
    """Returns the context of this process. A worker, ours or pytest-xdist's, is told its settings."""
    worker = config.pluginmanager.get_plugin(WORKER)
    if hasattr(config, "workerinput"):
        settings = msgspec.json.decode(config.workerinput["maremark"], type=Settings)
    elif worker:
        settings = worker.assignment.settings
    else:
        settings = _settings_under_contract(config, config.option.maremark_contract)
    pool_file = worker.assignment.pool_file if worker else None
    return Context(config, settings, recording=True, pool_file=pool_file)
