"""Contracts, as `maremark contract` writes them and as people edit them."""

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.source.spec.contract import read_contract
from tests.projects import cli

CLEAN = """contract_version: 1
parent_sha: 0012345
patch_sha: 1234e56
spec_hash: aa
fixture_closure_hash: bb
seeds: [11, 29]
"""


def test_a_contract_fixes_the_trees_and_the_seeds(project):
    parent = project.commit({"lib.py": "X = 1", "test_a.py": "import lib\ndef test_x(maremark_seed): assert lib.X"})
    patch = project.commit({"lib.py": "X = 2"})
    assert "reversed" in cli("contract", patch, parent).output
    assert cli("contract", parent[:7], "HEAD", "--seeds", "11,29").code == 0
    bound = "--maremark-contract=differential-contract.yaml"
    after = project.record(bound)
    assert after.seeds("pass") == {"test_x": [11, 29]}
    project.git("checkout", "-q", parent)
    before, unbound = project.record(bound), project.record("--maremark-seeds=11,29")
    assert project.freeze(before, after, bound).code == 0
    for sides, options, cause in (
        ((before, after), [], "give that file"),
        ((after, before), [bound], "a record of the patch, given as the parent"),
        ((unbound, after), [bound], "not recorded under contract"),
    ):
        result = project.freeze(*sides, *options)
        assert result.code == 12
        assert cause in result.output
    project.edit("lib.py", "1", "3")
    refused = project.record(bound)
    assert refused.code == 4
    assert "neither the contract's parent" in refused.output
    assert not refused.record.exists()
    project.git("checkout", "-qf", "main")
    assert project.against(bound, "--maremark-tests=off", ref=parent).decision["line_counts"] == {
        "parent": 2,
        "patch": 2,
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" [11, 29]", "\n- 29\n- 11  # why"),
        "---\n" + CLEAN.replace("1234e56", '"1234E56"'),
    ],
)
def test_an_edited_contract_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "edited").write_bytes(text.encode())
    contract = read_contract(tmp_path / "edited")
    assert contract == read_contract(tmp_path / "clean")
    assert (contract.parent_sha, contract.patch_sha, contract.seeds) == ("0012345", "1234e56", (11, 29))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("seeds", "seedz"), ":6: unknown key 'seedz'; did you mean 'seeds'"),
        (CLEAN + "seeds: [1]", ":7: the key 'seeds' is given twice"),
        (CLEAN.replace("29", "x"), ":6: "),
        (CLEAN.replace("version: 1", "version: 2"), "unknown contract_version"),
        (CLEAN.replace("0012345", "main"), "parent_sha must be a commit's SHA"),
        ("seeds: " + "[" * 100_000, "nesting"),
        ("#" * 2**21, "larger than 1 MiB"),
        ("", "not a contract"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_contract_names_its_cause(tmp_path, text, message):
    (tmp_path / "contract").write_text(text)
    with pytest.raises(MaremarkError) as raised:
        read_contract(tmp_path / "contract")
    assert message in str(raised.value)
