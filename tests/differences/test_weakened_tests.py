"""An old test that fails on the patch, and what stands in its place."""

from tests.projects import read_lines

FILES = """
    def remove(user, owner):
        if user != owner:
            return 403
        return 200
"""
TESTS = """
    import pytest, files
    def test_owner(): assert files.remove("ann", "ann") == 200
    def test_loosened():
        assert files.remove("ann", "bo") == 403
    def test_skipped(): assert files.remove("cy", "bo") == 403
    def test_removed(): assert files.remove("di", "bo") == 403
"""


def test_a_weakened_test_goes_to_review_beside_the_code_that_it_lets_through(project):
    project.commit(
        {"files.py": FILES, "test_files.py": TESTS, "test_meant.py": TESTS.partition("    def test_skipped")[0]}
    )
    project.edit("files.py", "    if user != owner:\n        return 403\n", "")
    project.edit("test_meant.py", "== 403", "== 200")
    project.edit(
        "test_files.py", '"bo") == 403\ndef test_skipped', '"bo") in (200, 403)\n@pytest.mark.skip\ndef test_skipped'
    )
    project.edit("test_files.py", 'def test_removed(): assert files.remove("di", "bo") == 403', "")
    result = project.against("--maremark-strict")
    rulings = {test["id"]: test["decision"] for test in result.decision["tests"] if test["reason"] == "old_test_fails"}
    assert rulings == {
        "test_files.py::test_loosened": "spec_review",
        "test_files.py::test_skipped": "spec_review",
        "test_files.py::test_removed": "spec_review",
        "test_meant.py::test_loosened": None,
    }
    assert '+ assert files.remove("ann", "bo") in (200, 403)' in result.output
    assert "it lets through: files.py::remove" in result.output

    # The same records, as if the patch had been declared a refactoring.
    assert not read_lines(result.record, "run")[0]["refactoring"]
    declared = project.fresh(".jsonl")
    declared.write_bytes(result.record.read_bytes().replace(b'"refactoring":false', b'"refactoring":true'))
    decision = project.freeze(result.parent, declared).decision
    assert (decision["decision"], decision["signable"]) == ("reject", True)
    assert [test["decision"] for test in decision["tests"] if test["reason"] == "old_test_fails"] == ["reject"] * 4
