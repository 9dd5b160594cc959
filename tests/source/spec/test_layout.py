"""Which files are spec."""

import pytest

from pytest_maremark.source.spec.layout import Layout, SpecRules

SPEC = [
    "conftest.py",
    "test_top.py",
    "tests/helpers.py",
    "tests/data/a.json",
    "benchmarks/__init__.py",
    "benchmarks/inputs.py",
    "unit_tests/__init__.py",
    "unit_tests/test_a.py",
    "pkg/tests/helpers.py",
]
CODE = [
    "pkg/__init__.py",
    "pkg/testing/asserts.py",
    "pkg/benchmarks/functions.py",
    "bench_tools/__init__.py",
    "bench_tools/bench_core.py",
    "contest/rules.py",
    "examples/words.txt",
]


@pytest.mark.parametrize("path", SPEC + CODE)
def test_the_usual_layouts(path):
    assert Layout(SPEC + CODE, SpecRules()).is_spec(path) == (path in SPEC)


def test_named_paths_replace_the_folders_but_not_the_test_modules():
    layout = Layout(SPEC + CODE, SpecRules(paths=("examples",)))
    assert layout.spec_files == ["conftest.py", "test_top.py", "unit_tests/test_a.py", "examples/words.txt"]


def test_a_pattern_that_matches_every_module_makes_none_a_test():
    assert not Layout(CODE, SpecRules(("*.py",))).spec_files


def test_a_library_file_with_the_name_of_a_test_is_code_once_collection_says_so():
    files = ["lib/t_test.py"]
    assert Layout(files, SpecRules()).spec_files == files
    assert Layout(files, SpecRules(), collected=()).spec_files == []


def test_a_contracts_hashes_go_by_name_alone():
    assert Layout(CODE, SpecRules(), by_name_alone=True).is_spec("pkg/benchmarks/functions.py")
