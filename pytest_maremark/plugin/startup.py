"""What happens before collection when one of our flags is given."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pytest

from .. import system
from ..errors import MaremarkError, own_faults_as_incomplete
from ..settings import OPTIONS, Settings, flag_of, mode_of
from ..spec.contract import read_contract, settings_under
from ..trees.files import list_files, tree_root
from ..trees.imports import Pins, pins_for
from . import inheritance, pytest_private
from .compat import stand_ins
from .compat.flags import BenchmarkFlags
from .context import CONTEXT, Context, as_usage_error, command_line, context_of, invocation_of, settings_of
from .uncollected import TALLY, Tally

WORKER = "maremark-worker"
PINS = pytest.StashKey[Pins]()
FLAGS = pytest.StashKey[BenchmarkFlags]()
_RESTARTED = "MAREMARK_RESTARTED"


@contextlib.contextmanager
def loading_conftests(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Iterator[None]:
    _prepare(config, args)
    compares = mode_of(config.known_args_namespace) in ("maremark_against", "maremark_history")
    controls = compares and not config.pluginmanager.has_plugin(WORKER)
    broken = False
    with pytest.MonkeyPatch.context() as patch, inheritance.as_it_was(config) if controls else contextlib.nullcontext():
        if controls:  # the checkout is not ours to write to
            patch.setattr(sys, "dont_write_bytecode", True)
        try:
            yield
        except pytest_private.ConftestImportFailure:
            # The gate's own trees will tell whether the patch broke it.
            if not (broken := controls):
                raise
    stand_ins.declare_missing(config, parser)
    if broken:  # the options that it would have declared are for the workers to read
        unknown = parser.parse_known_and_unknown_args(args)[1]
        args[:] = [argument for argument in args if argument not in unknown]


def _prepare(config: pytest.Config, args: list[str]) -> None:
    """Before any conftest.py is imported."""
    options = config.known_args_namespace
    for tool in stand_ins.PLUGINS:
        if plugin := stand_ins.loaded(config, tool):
            config.pluginmanager.unregister(plugin)
    # A run of benchmarks and properties alone covers less than the whole suite, by design.
    options.cov_fail_under = 0
    in_worker = config.pluginmanager.has_plugin(WORKER)
    is_plain = mode_of(options) == "maremark"
    if in_worker or not is_plain:
        options.cov_source = []
    if options.maremark_freeze:
        # Scoring runs none of the project's code, so options that a conftest.py declares must go too.
        options.noconftest = True
        args[:] = map(str, config.invocation_params.args)
    elif is_plain and not in_worker:
        with as_usage_error():
            _pin_and_restart(config)
    if in_worker or is_plain:
        config.stash[FLAGS] = BenchmarkFlags(config)


def _pin_and_restart(config: pytest.Config) -> None:
    root = tree_root(config.rootpath)
    pins = pins_for(root, list_files(root), config.rootpath.resolve().relative_to(root).as_posix().removesuffix("."))
    if os.environ.pop(_RESTARTED, None) is None and _can_restart(config):
        hash_seed = str(_settings(config, config.known_args_namespace.maremark_contract).hash_seed)
        if os.environ.get("PYTHONHASHSEED") != hash_seed or pins.audit().foreign:
            # The hash seed changes what a seed draws, and is fixed only when an interpreter starts.
            variables = {**pins.environment(os.environ), "PYTHONHASHSEED": hash_seed, _RESTARTED: "1"}
            system.replace_process([sys.executable, *sys.orig_argv[1:]], {**os.environ, **variables})
    cleanup = contextlib.ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(pins.applied())
    config.stash[PINS] = pins


def _can_restart(config: pytest.Config) -> bool:
    """Only a pytest that is the program itself; not one inside a script, an IDE or a debugger."""
    program = Path(sys.argv[0])
    is_pytest = program.stem in ("pytest", "py") or program.parts[-2:] == ("pytest", "__main__.py")
    debugged = "pydevd" in sys.modules or "debugpy" in sys.modules
    return is_pytest and not debugged and list(config.invocation_params.args) == sys.argv[1:]


def _settings(config: pytest.Config, contract_path: str | None) -> Settings:
    if contract_path is None:
        return settings_of(config)
    return settings_under(read_contract(contract_path), settings_of(config), invocation_of(config).settings)


def main(config: pytest.Config) -> int | None:
    """The exit code of the gate; None where pytest is to run a session."""
    options = config.option
    if config.pluginmanager.has_plugin(WORKER) or hasattr(config, "workerinput"):
        config.stash[FLAGS].give()
        return None
    given = command_line(config)
    mode = mode_of(options)
    assert mode is not None
    if options.maremark_history is not None and (options.maremark_freeze or options.maremark_against is not None):
        raise pytest.UsageError(
            "--maremark-history names its own commits; leave out --maremark-against and --maremark-freeze"
        )
    if options.maremark_freeze and options.maremark_against is not None:
        raise pytest.UsageError("--maremark-against scores its own records; leave out --maremark-freeze")
    stand_ins.refuse_unhonoured(config, measures=mode != "maremark_freeze", ours=True)
    for name, option in OPTIONS.items():
        if mode not in option.modes and getattr(given, f"maremark_{name}"):
            raise pytest.UsageError(f"{flag_of(name)} has no effect with --{mode}".replace("_", "-"))
    if mode == "maremark":
        if options.maremark_budget and not settings_of(config).processes:
            raise pytest.UsageError("--maremark-budget has no effect with --maremark, without --maremark-processes")
        config.stash[FLAGS].give()
        return None
    from . import gate_options

    try:
        with own_faults_as_incomplete(show_traceback=bool(options.debug)):
            return gate_options.RUNS[mode](config)
    except MaremarkError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return error.exit_code


def configure(config: pytest.Config, *, recording: bool) -> None:
    from .attempts import Items
    from .collection import Seeding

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
            from .compat.asv import AsvSuite

            plugins.register(AsvSuite(config, (context.root / folder).resolve()))
        if not worker:
            from .recording import register_recorder

            register_recorder(context, config.stash[PINS])
