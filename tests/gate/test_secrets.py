"""Secrets are planted by every route, and no output that is stored or uploaded has one."""

import re

import msgspec
import pytest

from pytest_maremark.gate.scorer import score
from pytest_maremark.record.contents import Record
from pytest_maremark.record.events import AnyEvent, Failure
from pytest_maremark.record.reader import read_record
from pytest_maremark.record.storing import Censor
from pytest_maremark.session.masking import Secrets
from tests.projects import FAKE_CLOCK, FEWEST_REPEATS, HYPOTHESIS
from tests.record.test_samples import SAMPLES

LIBRARY = """
    import json, os, random
    import local_settings
    FROM_NOWHERE = "".join(["plan", "ted"]) + "-nowhere-4711"
    class Client:
        def __init__(self): self.token, self.by_key = os.environ["API_TOKEN"], {FROM_NOWHERE: 1}
        def sign(self, password, **more): spend(10); return {"echo": password, self.token: more}
    def every():
        files = [open(name).read() for name in (".env", "keys/id.pem", "keys/token")]
        address = os.environ["DATABASE_URL"]
        found = [os.environ["API_TOKEN"], address.split(":")[2].partition("@")[0], address, os.environ["FROM_VAULT"]]
        return [*files, *found, json.load(open("keys/cloud.json")), local_settings.KEY, os.environ["LONG"]]
    def answer(): spend(10 * (1 + OK)); return [1, os.environ["API_TOKEN"]]
    OK = True
"""
BENCHMARKS = """
    import pytest, lib
    @pytest.mark.parametrize("settings", [{"password": lib.FROM_NOWHERE}])
    def test_held(bench, settings): bench(lib.Client().sign, lib.FROM_NOWHERE, settings=settings, files=lib.every())
    def test_changed(bench): bench(lib.answer)
"""
TESTS = """
    import os, pytest, lib
    from hypothesis import given, strategies as st
    @pytest.mark.parametrize("token", [os.environ["API_TOKEN"]])
    def test_id(token): pass
    @given(st.sampled_from([lib.FROM_NOWHERE, lib.FROM_NOWHERE + "s"]))
    def test_drawn(text): pass
    @given(st.just(os.environ["API_TOKEN"]))
    def test_property(text): assert lib.OK, text
    def test_failure(request):
        print(*lib.every(), request.config.getoption("login"), request.config.getoption("second"), sep="\\n")
        assert lib.OK or os.environ["LONG"] == "short"
"""
CONFTEST = """
import os
os.environ["FROM_VAULT"] = "plan" + "ted-vault-4711"
def pytest_addoption(parser):
    for name in ("--login", "--second", "--backend"): parser.addoption(name)
BACKENDS = ["sqlite"]
"""
IGNORED = {
    ".env": "export A=planted-dotenv-4711\nB = 'plantedquoted'  # why",
    "keys/id.pem": "-----BEGIN KEY-----\nplanted+pem/4711AAAA\nplanted+pem/4712BBBB==\n-----END KEY-----",
    "keys/token": "planted_file_4711",
    "keys/cloud.json": '{"private_key": "planted-json-4711"}',
    "local_settings.py": "KEY = 'planted!module#4711'",
}
VARIABLES = {
    "API_TOKEN": "planted-variable-4711",
    "DATABASE_URL": "postgres://me:planted4711@db.invalid/shop",
    "LONG": "planted4711" + "x0" * 100 + "4711planted",
    "PYTEST_ADDOPTS": "--second planted-addopts-4711",
}


def test_no_output_has_a_secret(project, long_batches):
    project.write({**IGNORED, "test_b.py": BENCHMARKS})
    address = "https://me:planted-login@h.invalid/a.zip?token=planted-query"
    project.commit({".gitignore": "__pycache__/\n.hypothesis/\n.env\nkeys/\nlocal_settings.py", "lib.py": LIBRARY})
    project.commit(
        {"test_a.py": TESTS, "conftest.py": FAKE_CLOCK + CONFTEST, "requirements.txt": f"other @ {address}1"}
    )
    project.write({"requirements.txt": f"other @ {address}2"})
    project.edit("lib.py", "OK = True", "OK = False")
    project.edit("lib.py", '[1, os.environ["API_TOKEN"]]', '[1, os.environ["API_TOKEN"][1:]]')
    options = ["--login=planted-login-4711", "--backend", "sqlite", "--maremark-seeds=1", FEWEST_REPEATS]
    outputs = [f"--maremark-report={project.outputs}/page.html", f"--junitxml={project.outputs}/junit.xml"]
    result = project.against(
        *options, *outputs, "--maremark-explain=1", explain=True, env=VARIABLES, plugins=HYPOTHESIS
    )
    assert (result.reasons()["test_changed"], result.reasons()["test_failure"]) == ("result_changed", "regression")
    assert "result[1] was '<$API_TOKEN>', and is '<$API_TOKEN" in result.output
    assert "reproduce: pytest test_a.py::test_failure --backend sqlite\n" in result.output
    outputs = [f"--maremark-report={project.outputs}/plain.json", f"--junitxml={project.outputs}/plain.xml"]
    project.record(*options, *outputs, env=VARIABLES, plugins=HYPOTHESIS)
    texts = {file.name: file.read_text() for file in project.outputs.rglob("*.*")}
    assert len(texts) > 6
    texts["the verdict"] = result.output.partition("\nREJECT")[2]
    assert {name: found for name, text in texts.items() if (found := re.findall(r".{0,40}lanted.{0,20}", text))} == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("assert 'ghp_a1b2c3d4...y8z9k7m6' == ''", "assert '<T>...<T>' == ''"),
        ("production, localhost and /usr/lib", "production, localhost and /usr/lib"),
        ("tests/ghp_a1b2c3d4.py::test[ghp_a1b2c3d4]", "tests/ghp_a1b2c3d4.py::test[<T>]"),
        ("redis://:pw@host", "redis://<login>@host"),
    ],
)
def test_what_is_masked(text, expected):
    values = [("T", "ghp_a1b2c3d4e5f6y8z9k7m6"), ("M", "production"), ("P", "/usr/lib"), ("S", "local")]
    assert re.sub(r" \w{10}>", ">", Secrets(values, "production".__eq__).mask(text)) == expected


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        (["--size=500", "-p", "no:cacheprovider", "--flag", "--known", "public"], True),
        (["--pin", "47114711"], False),
        (["-Ubob"], False),
        (["--maremark-build=python build.py --token=abc"], False),
        (["--maremark-with=a @ https://h.invalid/a?b"], False),
    ],
)
def test_a_command_keeps_only_values_that_are_known_to_be_harmless(options, is_kept):
    stored = Censor(str, "public".__eq__)(Failure(replay_arguments=["a.py::test", *options]))
    assert stored.replay_arguments == ["a.py::test", *options * is_kept]


def test_variables_that_hold_our_own_words_change_no_decision():
    folder = next(path.parent for path in sorted(SAMPLES.rglob("patch.jsonl")))
    records = [read_record(folder / f"{side}.jsonl") for side in ("parent", "patch")]
    words = re.findall(r'"([\w-]+)"', (folder / "patch.jsonl").read_text())
    censor, stored = Censor(Secrets(("$X", word) for word in set(words)).mask, bool), [Record(), Record()]
    for side, record in zip(("parent", "patch"), stored, strict=True):
        for line in (folder / f"{side}.jsonl").read_bytes().splitlines():
            event = censor(msgspec.json.decode(line, type=AnyEvent))
            record.emit(msgspec.json.decode(msgspec.json.encode(event), type=AnyEvent))
    assert score(*stored).reasons == score(*records).reasons
