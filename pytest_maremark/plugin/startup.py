"""What happens before collection in a session that records: `pytest --maremark`, or a worker of the gate."""

import contextlib
import os
import sys

import msgspec
import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import stand_ins
from pytest_maremark.benchmarks.compat.flags import BenchmarkFlags
from pytest_maremark.plugin.controller.controlling import is_the_program
from pytest_maremark.plugin.recording.uncollected import TALLY, Tally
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

PINS = pytest.StashKey[ImportPins]()
FLAGS = pytest.StashKey[BenchmarkFlags]()
_RESTARTED = "MAREMARK_RESTARTED"


def prepare(config: pytest.Config) -> None:
    """Before any conftest.py is imported."""
    options = config.known_args_namespace
    stand_ins.replace_plugins(config)
    # A run of benchmarks and properties alone covers less than the whole suite, by design.
    options.cov_fail_under = 0
    if config.pluginmanager.has_plugin(WORKER):
        options.cov_source = []
    else:
        with as_usage_error():
            _pin_and_restart(config)
    config.stash[FLAGS] = BenchmarkFlags(config)


def _pin_and_restart(config: pytest.Config) -> None:
    root = tree_root(config.rootpath)
    pins = pins_for(root, list_files(root), config.rootpath.resolve().relative_to(root).as_posix().removesuffix("."))
    if os.environ.pop(_RESTARTED, None) is None and is_the_program(config):
        hash_seed = str(_settings(config, config.known_args_namespace.maremark_contract).hash_seed)
        if os.environ.get("PYTHONHASHSEED") != hash_seed or pins.audit().foreign:
            # The hash seed changes what a seed draws, and is fixed only when an interpreter starts.
            variables = {**pins.environment(os.environ), "PYTHONHASHSEED": hash_seed, _RESTARTED: "1"}
            system.replace_process([sys.executable, *sys.orig_argv[1:]], {**os.environ, **variables})
    cleanup = contextlib.ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(pins.applied())
    config.stash[PINS] = pins


def _settings(config: pytest.Config, contract_path: str | None) -> Settings:
    if contract_path is None:
        return settings_of(config)
    return settings_under(read_contract(contract_path), settings_of(config), invocation_of(config).settings)


def configure(config: pytest.Config, *, recording: bool) -> None:
    from pytest_maremark.plugin.recording.collection import Seeding
    from pytest_maremark.plugin.recording.running_items import Items

    plugins = config.pluginmanager
    with as_usage_error():
        if not recording:  # a seed named on the command line, as IDEs do
            plugins.register(Seeding(context_of(config)))
            return
        worker = plugins.get_plugin(WORKER)
        if hasattr(config, "workerinput"):
            settings = msgspec.json.decode(config.workerinput["maremark"], type=Settings)
        else:
            settings = worker.assignment.settings if worker else _settings(config, config.option.maremark_contract)
        context = config.stash[CONTEXT] = Context(
            config, settings, True, worker.assignment.pool_file if worker else None
        )
        config.option.continue_on_collection_errors = True
        # pytest-randomly would reseed from the clock, differently on each side.
        config.option.randomly_seed, config.option.randomly_reset_seed = settings.seeds[0], False
        plugins.register(Seeding(context))
        plugins.register(Items(context), "maremark-items")
        plugins.register(config.stash[FLAGS])
        plugins.register(config.stash.setdefault(TALLY, Tally(context)))
        if folder := context.spec_rules.asv_folder:
            from pytest_maremark.benchmarks.compat.asv import AsvSuite

            plugins.register(AsvSuite(config, (context.root / folder).resolve()))
        if not worker:
            from pytest_maremark.plugin.recording.recorder import register_recorder

            register_recorder(context, config.stash[PINS])
