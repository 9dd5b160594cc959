"""Small generated suites and patches, on which the gate must agree with plain pytest in both directions.

CI tries a few. `SUITES=200 pytest tests/gate/test_against_plain_pytest.py -n auto` tries more.
"""

import os
import random
from xml.etree import ElementTree

import pytest

from tests.projects import FEWEST_REPEATS, HYPOTHESIS, XDIST

LIBRARY = """
import os, warnings
STORE, LIMIT = [], 3
def value(): return 1
def remember(): STORE.append(1); STORE.pop()
def quiet(): pass
def tidy(): return os.environ.get("FLAG")
def unused(): return 0
"""
TESTS = [
    "def test_{n}(): assert lib.value() == 1",
    "def test_{n}(): lib.remember()",
    "def test_{n}(): assert not lib.STORE",
    "def test_{n}(): lib.quiet()",
    "def test_{n}(): assert lib.tidy() is None",
    "def test_{n}(): assert open('../beside').read() == 'x' * lib.value()",
    "@pytest.mark.parametrize('k', range(3))\ndef test_{n}(k): assert k < lib.LIMIT",
    "@pytest.mark.xfail(strict=True)\ndef test_{n}(): assert lib.value() == 2",
    "@pytest.mark.skip\ndef test_{n}(): assert False",
    "@pytest.fixture\ndef held_{n}():\n    yield\n    assert not lib.STORE\ndef test_{n}(held_{n}): lib.remember()",
    "class Test{n}(unittest.TestCase):\n    def test_it(self):\n        with self.subTest(): assert lib.value() == 1",
    "def test_{n}(tmp_path): (tmp_path / 'a').write_text(str(lib.value())); assert os.path.isdir('empty')",
]
CONFTESTS = [
    "",
    "import lib\ndef pytest_sessionfinish(session):\n    if lib.STORE: session.exitstatus = 1",
    "import lib\ndef pytest_runtest_teardown(item): item.session.testsfailed += len(lib.STORE)",
    "def pytest_collection_modifyitems(items): items.reverse()",
    "import atexit, lib, os\natexit.register(lambda: lib.LIMIT == 3 or os._exit(7))",
]
OPTIONS = [[], [], ["-x"], ["-Werror"], ["-n1"], ["--import-mode=importlib"], ["-k", "not test_1"]]
HARMLESS = [("return 1", "return 2 - 1"), ("return 0", "return 9"), ("[], 3", "[], 1 + 2"), ("pass", "return None")]
HARMFUL = [
    ("return 1", "return 2"),
    ("; STORE.pop()", ""),
    ("[], 3", "[], 2"),
    ("pass", "warnings.warn('old')"),
    ('get("FLAG")', 'setdefault("FLAG", "1")'),
    ("import os,", "import os, missing,"),
]


def outcomes(junit):
    own = ElementTree.parse(junit).findall("testsuite[@name='pytest']/testcase")
    return sorted((case.get("classname"), case.get("name"), [part.tag for part in case]) for case in own)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUITES", "6"))))
def test_the_gate_accepts_exactly_what_plain_pytest_passes(project, seed):
    rng, header = random.Random(seed), "import os, unittest, lib, pytest\n"
    modules = {
        f"test_{name}.py": header + "\n".join(rng.choice(TESTS).format(n=n) for n in range(rng.randint(2, 5)))
        for name in "ab"
    }
    modules["test_c.py"] = "def test_passes(): pass"
    project.commit({"lib.py": LIBRARY, "conftest.py": rng.choice(CONFTESTS), **modules})
    project.write({"../beside": "x"})
    (project.path / "empty").mkdir()
    project.edit("lib.py", *rng.choice(HARMFUL if seed % 2 else HARMLESS))
    options, files = rng.choice(OPTIONS), [project.fresh(".xml") for _ in range(2)]
    project.plugins += f",{HYPOTHESIS},{XDIST}"
    plain = project.pytest(*options, f"--junitxml={files[0]}")
    gate = project.against(*options, f"--junitxml={files[1]}", FEWEST_REPEATS)
    assert "maremark itself failed" not in gate.output
    # A failure that the parent shares needs a ticket, and -x may leave tests unjudged.
    blocking = {(1, "reject"), (10, "propose_freeze"), (11, "spec_review"), *[(12, "incomplete")] * ("-x" in options)}
    assert (gate.code, gate.decision["decision"]) in ({(0, "accept")} if plain.code == 0 else blocking)
    if files[0].exists():
        assert outcomes(files[1]) == outcomes(files[0])
