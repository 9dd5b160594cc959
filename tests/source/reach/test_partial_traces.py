"""A trace that has not seen everything proves nothing."""

from .packages import judged, write_tree

TESTS = """
import subprocess, sys
def test_here(): return 1
def test_in_a_child(): return subprocess.check_output([sys.executable, "-S", "-c", "import lib; print(lib.size())"])
"""


def test_a_check_that_starts_a_child_meets_a_change_that_it_was_not_seen_to_run(tmp_path):
    parent = write_tree(tmp_path / "parent", {"test_it.py": TESTS, "lib.py": "def size(): return 1\n"})
    patch = write_tree(tmp_path / "patch", {"test_it.py": TESTS, "lib.py": "def size(): return 2\n"})

    assert judged(parent, patch, ["test_here", "test_in_a_child"]) == {"test_in_a_child"}
