"""Which edits to a spec leave a test in step with the other tree's code."""

import pytest

from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.spec.layout import Layout, SpecRules

SPEC = {
    "tests/conftest.py": """
import pytest
ADDRESS = "test"
@pytest.fixture
def url(): return ADDRESS
@pytest.fixture(name="db")
def database(url):
    assert "test" in url
    return url
@pytest.fixture(autouse=True)
def quiet(monkeypatch): monkeypatch.setenv("MAIL", "off")
""",
    "tests/test_a.py": """
import shop
def test_rows(db):
    rows = shop.rows(db)
    assert len(rows) == 2
    assert shop.total(db) == 3
def test_pure(): assert shop.add(1, 2) == 3
class Base:
    def setUp(self): self.folder = "one"
class TestFiles(Base):
    def test_files(self): self.assertEqual(shop.files(self.folder), [])
""",
    "tests/test_b.py": "import shop\ndef test_other(): shop.other()\n",
    "tests/data.json": "1",
}
TESTS = {
    "rows": "tests/test_a.py::test_rows[case]",
    "pure": "tests/test_a.py::test_pure",
    "files": "tests/test_a.py::TestFiles::test_files",
    "other": "tests/test_b.py::test_other",
}
EVERY = "rows pure files other"


def changes_after(tmp_path, path, old, new):
    assert old in SPEC[path]
    edited = SPEC | {path: SPEC[path].replace(old, new)}
    (tmp_path / "tests").mkdir()
    for name, text in edited.items():
        (tmp_path / name).write_text(text)
    versions = {path: (SPEC[path].encode(), edited[path].encode())}
    return SpecChanges(versions, Index(tmp_path), Layout(list(SPEC), SpecRules()), "")


@pytest.mark.parametrize(
    ("path", "old", "new", "out_of_step"),
    [
        ("tests/test_a.py", "len(rows) == 2", "sorted(rows) == [1, 2]", ""),
        ("tests/test_a.py", "total(db) == 3", "total(db) > 0  # a comment", ""),
        ("tests/test_a.py", "self.folder), [])", "self.folder), [1])", ""),
        ("tests/test_a.py", "    assert len(rows) == 2\n", "", ""),
        ("tests/test_a.py", "total(db)", "total(db, dry_run=True)", "rows"),
        ("tests/test_a.py", "len(rows) == 2", "shop.purge()", "rows"),
        ("tests/test_a.py", "assert shop.total", "assert rows or shop.total", "rows"),
        ("tests/test_a.py", "def test_pure", "@mock.patch('shop.send')\ndef test_pure", "pure"),
        ("tests/test_a.py", '"one"', '"two"', "files"),
        ("tests/test_a.py", "def test_pure", "def test_new(): shop.purge()\ndef test_pure", ""),
        ("tests/test_a.py", "import shop", "import shop, json", ""),
        ("tests/test_a.py", "import shop", "import shop\ndef setup_module(): shop.FOLDER = 1", "rows pure files"),
        ("tests/test_a.py", "import shop", "import shop\nshop.FOLDER = 1", EVERY),
        ("tests/test_a.py", "import shop", "import shop\nfrom tests.fixtures import offline", EVERY),
        ("tests/conftest.py", '"test"\n', '"other"\n', "rows"),
        ("tests/conftest.py", '    assert "test" in url\n', "", "rows"),
        ("tests/conftest.py", '"MAIL"', '"SHOP_MAIL"', EVERY),
        ("tests/conftest.py", "ADDRESS = ", "@pytest.fixture\ndef unused(): pass\nADDRESS = ", ""),
        ("tests/conftest.py", "ADDRESS = ", "def pytest_configure(): pass\nADDRESS = ", EVERY),
        ("tests/data.json", "1", "2", EVERY),
    ],
)
def test_only_other_assertions_leave_a_test_in_step(tmp_path, path, old, new, out_of_step):
    changes = changes_after(tmp_path, path, old, new)
    assert [name for name, test in TESTS.items() if not changes.are_in_step([test])] == out_of_step.split()


def test_a_new_test_is_not_in_step_and_its_neighbours_can_still_be_compared(tmp_path):
    changes = changes_after(tmp_path, "tests/test_b.py", "def ", "CLIENT = shop.Client()\ndef test_new(): pass\ndef ")
    assert not changes.is_alike("tests/test_b.py::test_new")
    assert not changes.are_in_step(None)
    assert all(map(changes.is_alike, TESTS.values()))
