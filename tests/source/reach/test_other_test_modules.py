"""What one test module does as it is collected can reach the checks of another."""

from .packages import judged, write_tree

FILES = {
    "lib.py": "SIZES = []\n",
    "test_other.py": "import lib\ndef size(): return 1\nADDED = lib.SIZES.append(2)\n",
    "test_it.py": "import lib, test_other\nSIZE = test_other.size()\ndef test_sum(): return SIZE + sum(lib.SIZES)\n",
}


def judged_after(folder, old, new):
    """Returns the checks that an edit of the other module reaches."""
    assert old in FILES["test_other.py"]
    edited = FILES["test_other.py"].replace(old, new)
    parent = write_tree(folder / "parent", FILES)
    patch = write_tree(folder / "patch", FILES | {"test_other.py": edited})
    return judged(parent, patch, ["test_sum"])


def test_a_changed_helper_that_ran_during_collection_is_met(tmp_path):
    assert judged_after(tmp_path, "return 1", "return 100") == {"test_sum"}


def test_a_changed_call_is_met_although_its_statement_only_binds_a_name(tmp_path):
    assert judged_after(tmp_path, "append(2)", "append(200)") == {"test_sum"}


def test_a_new_constant_stays_in_its_module(tmp_path):
    assert judged_after(tmp_path, "import lib\n", "import lib\nLIMIT = 3\n") == set()
