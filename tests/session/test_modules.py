"""`sys.modules` may hold anything, and we run none of its code."""

import sys

import pytest

from pytest_maremark.session.codes import file_of, module_files, namespace_of
from tests.projects import FAKE_CLOCK

STRANGERS = """
import sys, types
touched = []

def refuse(self, name):
    touched.append(name)
    raise RuntimeError(name)

class LikeCffisLib:
    __slots__ = ()
    __class__ = types.ModuleType

class Lazy(types.ModuleType):
    __getattribute__ = refuse
    __dict__ = property(lambda self: refuse(self, "__dict__"))

class Proxy:
    __getattribute__ = refuse

odd_file = types.ModuleType("odd_file")
odd_file.__file__ = []
ENTRIES = {
    "native.lib": LikeCffisLib(), "lazy": Lazy("lazy"), "proxy": Proxy(), "odd_file": odd_file,
    "blocked": None, "httpx": None, "aiohttp": Lazy("aiohttp"), 7: types.ModuleType("seven"),
}
"""


def test_no_object_is_asked_for_anything():
    strangers = {}
    exec(STRANGERS, strangers)
    with pytest.MonkeyPatch.context() as patch:
        for name, entry in strangers["ENTRIES"].items():
            patch.setitem(sys.modules, name, entry)
        files = module_files()
    assert files[__name__] == __file__
    assert not files.keys() & strangers["ENTRIES"].keys()
    assert namespace_of(strangers["ENTRIES"]["lazy"])["__name__"] == "lazy"
    assert file_of(strangers["ENTRIES"]["proxy"]) is None
    assert not strangers["touched"]


def test_the_gate_runs_beside_them(project, long_batches, one_core):
    """The benchmark becomes three times as fast, since so gross a change needs the fewest pairs."""
    tests = """
        import lib, strangers
        def test_a(): assert lib.work() == 2 and not strangers.touched
        def test_speed(bench): bench(lambda: spend(lib.TIME * lib.work()))
    """
    project.write({project.plugin_folder / "strangers.py": STRANGERS + "sys.modules.update(ENTRIES)"})
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": "TIME = 900\ndef work(): return 2", "test_a.py": tests})
    project.write({"lib.py": "TIME = 300\ndef work(): return 1 + 1", "test_b.py": "def test_b(): pass"})
    project.costs = 5
    result = project.against("--maremark-cost-limits=time=off,growth=off,import=off", plugins="strangers")
    assert result.code == 0
