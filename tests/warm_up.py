"""What the template of `warm_python.py` does once, so that its thousands of forks need not.

Most steps only import or remember something. Those that leave work out say why no test can miss it.
"""

import contextlib
import functools
import gc
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import io
import os
import pkgutil
import sys
import sysconfig
import tempfile
import types
from pathlib import Path

HEAVY_LIBRARIES = ("numpy", "scipy", "matplotlib", "hypothesis", "xdist", "asv_runner", "yaml", "jinja2")
"""A module of ours that needs one of these is not loaded beforehand."""
IMPORTED_LATE = ("pdb", "readline", "email.parser", "urllib.request", "encodings.idna", "encodings.utf_8_sig")
"""Nearly every run imports these as it goes."""
KEPT_ASIDE = ("numpy.random", "numpy.ma", "hypothesis.strategies", "hypothesis.stateful")
"""The gate acts on whether these libraries are loaded. So a fork has them ready, but hidden until it imports them."""


class HiddenLibraries:
    """Takes whole libraries out of `sys.modules`. As an import finder, it puts each back when it is first imported."""

    def __init__(self, libraries):
        self._modules = {library: {} for library in libraries}
        for name in list(sys.modules):
            library, _, _ = name.partition(".")
            if library in libraries:
                self._modules[library][name] = sys.modules.pop(name)

    def find_spec(self, name, path=None, target=None):
        if name in self._modules:
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, placeholder):
        sys.modules.update(self._modules.pop(placeholder.__name__))
        if placeholder.__name__ == "hypothesis":  # It chose its folder when it was imported.
            sys.modules["hypothesis.configuration"].set_hypothesis_home_dir(os.path.abspath(".hypothesis"))


def import_our_package_as_if_installed(folder):
    """Imports it through a link in a folder named `site-packages`, which is where a user has it.

    Any other module may be the project's. So Hypothesis would parse each of ours for its literals, and the audit of
    every worker would resolve each one's path.
    """
    site = Path(folder, "site-packages")
    site.mkdir()
    (package_folder,) = importlib.util.find_spec("pytest_maremark").submodule_search_locations
    (site / "pytest_maremark").symlink_to(package_folder)
    sys.path.insert(0, str(site))
    importlib.import_module("pytest_maremark")
    sys.path.remove(str(site))


def remember_entry_points():
    """pytest would read those of every installed distribution again for each plugin that is named to it."""
    read = importlib.metadata.Distribution.entry_points.fget
    known = {distribution._path: read(distribution) for distribution in importlib.metadata.distributions()}

    def entry_points(distribution):
        return known[distribution._path] if distribution._path in known else read(distribution)

    importlib.metadata.PathDistribution.entry_points = property(entry_points)


def index_common_words():
    """A gate that has a message to store would otherwise read our sources and the standard library's."""
    from pytest_maremark.record.public import COMMON_WORDS

    COMMON_WORDS.build_index()


def import_our_light_modules():
    import pytest_maremark
    from pytest_maremark.runner.items.pytest_private import OWN_MODULES

    sys.modules.update(dict.fromkeys(HEAVY_LIBRARIES))  # With None there, an import of the name fails.
    our_modules = [module.name for module in pkgutil.walk_packages(pytest_maremark.__path__, "pytest_maremark.")]
    for name in (*OWN_MODULES, *IMPORTED_LATE, *our_modules):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    for name in HEAVY_LIBRARIES:
        del sys.modules[name]


def rehearse_pytest(folder):
    """Runs plain pytest, so that its patterns are compiled and Python has specialized its code before any fork."""
    import pytest

    test_file = Path(folder, "test_rehearsal.py")
    test_file.write_text("def test_it(): assert True", encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main([str(test_file), "--disable-plugin-autoload", "--import-mode=importlib"])
    del sys.modules["test_rehearsal"]
    tempfile.tempdir = None  # Each fork is to find its own.


def search_fewer_plugins_for_fixtures():
    """pytest looks at every attribute of every plugin, which is a seventh of a short run of the gate.

    This does that once for pytest's modules and classes and for ours. Those without a fixture are then passed over.
    """
    from _pytest.fixtures import FixtureManager, getfixturemarker

    holders = set()
    for name, module in sys.modules.items():
        if name.startswith(("_pytest.", "pytest_maremark.")):
            holders.add(module)
            holders.update(value for value in vars(module).values() if inspect.isclass(value))

    without_fixtures = set()
    for holder in holders:
        attributes = inspect.getmembers_static(holder)
        if not any(getfixturemarker(value) for _, value in attributes):
            without_fixtures.add(holder)

    search = FixtureManager.pytest_plugin_registered

    def pytest_plugin_registered(self, plugin, plugin_name):
        holder = plugin if inspect.ismodule(plugin) else type(plugin)
        if holder not in without_fixtures:
            search(self, plugin, plugin_name)

    FixtureManager.pytest_plugin_registered = pytest_plugin_registered


def remember_helper_processes():
    """A run's own template is its child, so each first call of a benchmark would read all of /proc, and twice.

    The answer is kept for as long as the system has the same processes.
    """
    from pytest_maremark.system import clocks

    find_descendants = clocks.descendants

    @functools.lru_cache(maxsize=1)
    def descendants_among(_own_pid, _entries):
        return find_descendants()

    clocks.descendants = lambda: descendants_among(os.getpid(), tuple(os.listdir("/proc")))


def copy_fewer_scripts(console_scripts):
    """Each tree gets a copy of every installed script, but the tests' projects run only these."""
    from pytest_maremark.source.trees import interpreters

    copy_program = interpreters._copy_program
    installed_scripts = Path(sysconfig.get_path("scripts"))

    def copy_if_used(program, bin_folder):
        if program.name in console_scripts or program.parent != installed_scripts:
            copy_program(program, bin_folder)

    interpreters._copy_program = copy_if_used


def search_fewer_objects_for_functions():
    """A session thaws the heap to find the project's functions, and a fork then copies every page of the template.

    The tests' projects are imported only after all that the template and the setup freeze.
    """
    from pytest_maremark.costs.inside import spans

    spans.gc = types.SimpleNamespace(unfreeze=lambda: None)


def warm_up(folder, console_scripts):
    gc.disable()
    import_our_package_as_if_installed(folder)
    import_our_light_modules()
    remember_entry_points()
    index_common_words()
    search_fewer_plugins_for_fixtures()
    remember_helper_processes()
    search_fewer_objects_for_functions()
    copy_fewer_scripts(console_scripts)
    rehearse_pytest(folder)
    for name in KEPT_ASIDE:
        importlib.import_module(name)
    inspect.getmodule(compile("", "<no module>", "exec"))  # This lists every module's file, as a traceback needs.
    libraries = {name.partition(".")[0] for name in KEPT_ASIDE}
    sys.meta_path.insert(0, HiddenLibraries(libraries))
    gc.freeze()
    gc.enable()
