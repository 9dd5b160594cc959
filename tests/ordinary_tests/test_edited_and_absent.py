"""Tests that the patch adds, edits, removes or silences. One run is accepted, and another goes to review."""

import pytest

from tests.shortcuts import shared_project

BEFORE_THE_EDITS = {
    "lib.py": "def one(): return 1\ndef two(): return 2",
    "test_edited.py": """
        import lib
        left = []
        def test_answer(): assert lib.two() == 2
        def test_neighbour(): assert not left
    """,
    "test_fixed.py": """
        import lib
        def test_old(): assert lib.one()
    """,
    "test_thinned.py": """
        import lib, pytest
        def test_removed(): assert lib.one()
        def test_skipped(): assert lib.one()
        def test_weakened(): assert lib.one() == 1
    """,
}
AFTER_THE_EDITS = {
    "lib.py": "def one(): return 1\ndef two(): return 3\ndef new(): pass",
    "test_edited.py": """
        import lib
        left = []
        def test_answer(): left.append(1); assert lib.two() == 3; left.pop()
        def test_neighbour(): assert left == []
    """,
    "test_fixed.py": """
        import lib
        def test_fix(): assert lib.two() == 3
        def test_old(): assert lib.one()
    """,
    "test_new.py": """
        from lib import new
        def test_new(): new()
    """,
    "test_thinned.py": """
        import lib, pytest
        @pytest.mark.skip
        def test_skipped(): assert lib.one()
        def test_weakened(): assert lib.one() > 0
    """,
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.commit(BEFORE_THE_EDITS)
        project.write(AFTER_THE_EDITS)
        return project.against()


def test_removed_and_newly_skipped_tests_are_listed_and_an_edit_is_no_spec_change(edited):
    reasons = edited.reasons()

    assert edited.code == 0
    assert reasons["test_removed"] == "test_removed"
    assert reasons["test_skipped"] == "test_skipped"
    assert reasons["test_weakened"] == "passed"


def test_a_fix_gets_credit_and_new_code_has_its_import_error_recorded(edited):
    parents_record = edited.parent.record.read_text()

    assert edited.reasons()["test_fix"] == "fails_on_parent"
    assert "2 new or edited tests show the change, since they fail on the parent" in edited.output
    assert "since its import raised ImportError: cannot import name 'new' from 'lib'" in parents_record


def test_each_version_of_an_edited_test_is_tried_alone_on_the_other_code(edited):
    failed_on_parent = {line["check"] for line in edited.parent.lines("fails_on_parent")}

    assert edited.reasons()["test_answer"] == "old_test_fails"
    assert edited.reasons()["test_neighbour"] == "passed"
    assert failed_on_parent == {"test_edited.py::test_answer", "test_fixed.py::test_fix", "test_new.py::test_new"}


CASES_FROM_THE_CODE = """
    import lib, pytest
    @pytest.mark.parametrize(("name", "value"), [(name, object()) for name in lib.NAMES])
    def test_each(name, value): pass
    @pytest.mark.parametrize("name", [lib.HASH])
    def test_hash(name): pass
"""
NEEDS_A_MODULE = """
    import pytest
    pytest.importorskip('fast')
    def test_old(): pass
    def test_removed(): pass
"""


@pytest.fixture(scope="module")
def silenced(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.write({"test_cases.py": CASES_FROM_THE_CODE, "test_optional.py": NEEDS_A_MODULE})
        project.commit({"lib.py": "NAMES, HASH = 'bcd', 'sha1'", "fast.py": ""})
        project.write({"lib.py": "NAMES, HASH = 'abc', 'sha256'", "fast.py": "import maths"})
        project.edit("test_optional.py", "test_removed", "test_new")
        return project.against()


def test_a_case_that_a_new_one_has_renumbered_is_not_gone(silenced):
    gone = [name for name, reason in silenced.reasons().items() if reason == "test_skipped" and "[" in name]

    assert gone == ["test_each[d-value2]", "test_hash[sha1]"]


def test_a_new_test_in_a_module_does_not_explain_why_the_others_are_gone(silenced):
    findings = {}
    for finding in silenced.decision["tests"]:
        if finding["id"].startswith("test_optional.py"):
            findings[finding["id"]] = finding["reason"], finding["decision"]

    assert silenced.code == 11
    assert findings == {
        "test_optional.py::test_old": ("test_skipped", "spec_review"),
        "test_optional.py::test_removed": ("test_removed", None),
    }


def test_a_skip_after_an_earlier_test_goes_to_review_only_if_the_parent_has_none(project):
    earlier = """
        import lib
        def test_logs_in(): lib.log_in()
    """
    later = """
        import lib, pytest
        @pytest.mark.parametrize("name", ["user", "admin"])
        def test_is_anonymous(name):
            if name in lib.LOGGED_IN:
                pytest.skip("somebody is logged in")
    """
    library = "LOGGED_IN = []\ndef log_in(): LOGGED_IN.extend(['user'])"
    project.commit({"test_a.py": earlier, "test_b.py": later, "lib.py": library})
    project.edit("lib.py", "['user']", "['user', 'admin']")
    result = project.against()

    in_review = [finding["id"] for finding in result.decision["tests"] if finding["decision"] == "spec_review"]
    assert in_review == ["test_b.py::test_is_anonymous[admin]"]
