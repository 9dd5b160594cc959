"""What the gate makes of tests that fail on the patch. One run judges them all, each kind in a module of its own."""

import pytest

from tests.projects import FEWEST_REPEATS, cli
from tests.shortcuts import seek_no_culprits, shared_project

PARENTS_LIBRARY = """
    def one(): return 1
    def two(): return 2
    def seven(): return 7
    def is_wrong(n): return n == 0
    def untouched(): return True
"""
PATCHS_LIBRARY = """
    def one(): return 0
    def two(): return 3
    def seven(): return 77
    def is_wrong(n): return n in (0, 2)
    def untouched(): return True
"""

WITH_ONE_SUSPECT = """
    import lib
    def test_two(): assert lib.two() == 2
"""
WITH_OUTPUT = """
    import lib, os
    def test_prints():
        print('<b>' + os.environ['ANY_NAME'])
        assert lib.seven() == 7
"""
WAYS_TO_WRITE_A_TEST = '''
    import lib, pytest, unittest
    def test_plain(): assert lib.one() == 1
    @pytest.mark.xfail(strict=True)
    def test_xfail(): assert lib.one() == 0
    def test_subtests(subtests):
        with subtests.test(): assert lib.one() == 1
    @pytest.fixture
    def resource():
        yield
        assert lib.one() == 1
    def test_teardown(resource): assert resource is None
    class TestUnit(unittest.TestCase):
        def test_unit(self):
            with self.subTest(): self.assertEqual(lib.one(), 1)
    def documented():
        """
        >>> lib.one()
        1
        """
    def test_after(): assert lib.untouched()
'''
OLD_FAILURES = """
    import lib, unittest
    def wrong(n):
        if lib.is_wrong(n): raise ValueError(__file__)
    class TestOld(unittest.TestCase):
        def test_same(self):
            with self.subTest(path=__file__): wrong(0)
        def test_named(self):
            for n in range(3):
                with self.subTest(n=n): wrong(n)
        def test_unnamed(self):
            for n in range(3):
                with self.subTest(): wrong(n)
        def test_loop(self):
            for n in (2, 0): assert not lib.is_wrong(n), n
"""
GETS_A_NEW_TEST = "import lib\ndef test_kept(): pass\n"


@pytest.fixture(scope="module")
def rejected(tmp_path_factory):
    """The result of the run. Its summary in Markdown lies beside the folder of its records."""
    with shared_project(tmp_path_factory) as project:
        seek_no_culprits(project)
        project.commit(
            {
                "lib.py": PARENTS_LIBRARY,
                "test_a_suspect.py": WITH_ONE_SUSPECT,
                "test_grows.py": GETS_A_NEW_TEST,
                "test_old.py": OLD_FAILURES,
                "test_b_output.py": WITH_OUTPUT,
                "test_ways.py": WAYS_TO_WRITE_A_TEST,
            }
        )
        project.write({"lib.py": PATCHS_LIBRARY})
        project.write({"test_grows.py": GETS_A_NEW_TEST + "def test_new(): assert lib.two() == 4\n"})
        summary = project.outputs / "summary.md"
        options = ["--doctest-modules", FEWEST_REPEATS, f"--maremark-report={summary}"]
        return project.against(*options, env={"ANY_NAME": "hunter2hunter2"})


def test_each_way_of_writing_a_test_can_reject(rejected):
    names = ["test_plain", "test_xfail", "test_teardown", "TestUnit::test_unit", "test_ways.documented"]
    if pytest.version_tuple >= (9,):  # earlier versions have no `subtests` fixture
        names.append("test_subtests")
    reasons = rejected.reasons()

    assert rejected.code == 1
    assert {name: reasons[name] for name in names} == dict.fromkeys(names, "regression")
    assert reasons["test_after"] == "passed"
    assert "XPASS(strict)" in rejected.output
    assert "only after the tests before it" not in rejected.output


def test_a_new_test_that_fails_rejects(rejected):
    assert rejected.reasons()["test_new"] == "new_test_failed"


def test_a_failing_test_names_the_changes_that_it_ran(rejected):
    (finding,) = (finding for finding in rejected.decision["tests"] if finding["id"].endswith("::test_two"))

    assert finding["suspects"] == ["lib.py::two"]
    assert "changes it reaches: lib.py::two" in rejected.output


def test_an_old_failure_excuses_neither_another_subtest_nor_another_message(rejected):
    reasons = rejected.reasons()

    assert reasons["TestOld::test_same"] == "already_failing"
    assert reasons["TestOld::test_loop"] == "shared_variant"
    if pytest.version_tuple >= (9,):  # before, a test ends at its first subtest that fails
        assert reasons["TestOld::test_named"] == "witness_mismatch"
        assert reasons["TestOld::test_unnamed"] == "witness_mismatch"
        assert "subtests that fail on the patch alone: (n=2)" in rejected.output


def test_a_failure_shows_pytests_account_everywhere_but_no_variable(rejected, tmp_path):
    records = rejected.record.parent
    summary = records.with_name("summary.md")
    page = tmp_path / "page.html"
    assert cli("report", rejected.record, page, "--parent", rejected.parent.record).code == 0
    scored_again = cli("freeze", rejected.parent.record, rejected.record, "--decision", tmp_path / "decision.json")

    assert rejected.output.count("where 77 = ") == 1
    for text in (summary.read_text(), page.read_text(), scored_again.output):
        assert "where 77 = " in text
        assert "test_b_output.py:4: AssertionError" in text
        assert "$ANY_NAME" in text
    assert "<b>" not in page.read_text()
    for file in (summary, page, *records.iterdir()):
        assert "hunter2" not in file.read_text()
