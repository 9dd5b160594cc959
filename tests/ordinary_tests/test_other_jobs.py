"""Plugins that choose tests by their position, or by what they remember, choose otherwise in a copy."""

import pytest

from tests.projects import FEWEST_REPEATS

SECOND_HALF = """
    import pytest

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(items):
        yield
        del items[: (len(items) + 1) // 2]
        if not items:
            raise pytest.UsageError("this group is empty")
"""
# It passes over a module if the code is as it remembers it, and has a marker of its own.
REMEMBERING = """
    def pytest_ignore_collect(collection_path, config):
        is_known = (config.rootpath / "known").read_text() == (config.rootpath / "lib.py").read_text()
        return True if is_known and collection_path.name == "test_a.py" else None

    def pytest_collection_modifyitems(items):
        items[:] = [item for item in items if not item.get_closest_marker("manual")]
"""
TESTS = "import lib\n" + "".join(f"def test_{name}(): assert lib.{name}\n" for name in "abcd")
LIB = "a = b = c = d = 1\n"


def install(project, source):
    project.write({project.plugin_folder / "choosing.py": source})
    project.plugins += ",choosing"


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_split_neither_silences_a_test_nor_makes_an_old_one_new(project, is_installed):
    if is_installed:
        install(project, SECOND_HALF)
    else:
        project.write({"conftest.py": SECOND_HALF})
    project.commit({"lib.py": LIB, "test_a.py": TESTS})
    if is_installed:
        # The parent's group is c and d, and the patch's begins at b.
        project.write({"test_0.py": "def test_1(): pass\ndef test_2(): pass", "lib.py": f"{LIB}b = 0"})
        assert project.against(FEWEST_REPEATS).reasons()["test_b"] == "regression"
    else:
        project.write({"test_z.py": "def test_1(): pass\ndef test_2(): pass"})
        result = project.against()
        assert result.code == 0
        assert "test_c" not in result.reasons()


def test_a_test_that_the_patch_deselects_goes_to_review_beside_a_split(project):
    install(project, SECOND_HALF)
    hook = "import lib\ndef pytest_collection_modifyitems(items): items[:] = items if lib.d else {}"
    conftest = hook.format("[item for item in items if item.name != 'test_d']")
    project.commit({"lib.py": LIB, "test_a.py": TESTS, "conftest.py": conftest})
    project.write({"lib.py": f"{LIB}d = 0"})
    assert project.against().reasons()["test_d"] == "test_skipped"


def test_a_plugins_memory_does_not_keep_a_failed_test_from_the_parent(project):
    install(project, REMEMBERING)
    project.commit({"lib.py": LIB, "test_a.py": TESTS, ".gitignore": "known\n__pycache__", "known": LIB})
    project.write({"lib.py": f"{LIB}b = 0"})
    assert project.against(FEWEST_REPEATS).reasons()["test_b"] == "regression"


def test_an_installed_plugin_is_excused_for_its_memory_and_not_for_a_new_marker(project):
    install(project, REMEMBERING)
    marking = "def pytest_itemcollected(item):\n    if item.name == 'test_other': item.add_marker({!r})"
    files = {"lib.py": LIB, "test_a.py": TESTS, "test_b.py": "def test_other(): pass\ndef test_kept(): pass"}
    project.commit({**files, ".gitignore": "known\n__pycache__", "conftest.py": marking.format("quick")})
    project.write({"lib.py": f"{LIB}e = 1", "known": f"{LIB}e = 1"})
    assert project.against().code == 0
    project.write({"conftest.py": marking.format("manual"), "known": ""})
    assert project.against().reasons()["test_other"] == "test_skipped"
