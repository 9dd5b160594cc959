"""Secrets are planted by every route, and no output that is stored or uploaded has one."""

import base64
import re

from tests.projects import FAKE_CLOCK, FEWEST_REPEATS, HYPOTHESIS
from tests.shortcuts import ask_the_parent_only_once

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
    from hypothesis import Phase, given, settings, strategies as st
    few = settings(max_examples=5, phases=[Phase.generate])
    @pytest.mark.parametrize("token", [os.environ["API_TOKEN"]])
    def test_id(token): pass
    @few
    @given(st.sampled_from([lib.FROM_NOWHERE, lib.FROM_NOWHERE + "s"]))
    def test_drawn(text): pass
    @few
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


TOKEN = "Zq81Kfw0Lm3xVb7Tn5Ry"
PIECES_OF_THE_TOKEN = "(?i)kfw0|0wfk|tn5r|r5nt"
FETCHING = """
    import os, sqlite3
    def fetched(): return open(os.environ["VAULT_FILE"]).read()
"""
FAILING_LIBRARY = """
    def answer(): spend(10); return {fetched()[::-1]: fetched()[2:]}
    def mended(): raise ValueError(f"cannot use {fetched()} or " + repr("what only the parent has"))
    def is_fine(): return True
"""
FAILING_TESTS = """
    import os, pytest, fetching
    from hypothesis import given, settings, strategies as st
    IS_IN_A_COPY = "MAREMARK_PINS" in os.environ
    def test_answer(bench): bench(fetching.answer)
    def test_skipped(): pytest.skip(fetching.fetched().upper())
    @settings(max_examples=5)
    @given(st.just(fetching.fetched()), st.integers(min_value=10**11))
    def test_unprinted(token, number): assert fetching.is_fine() or not IS_IN_A_COPY, token
"""
PRINTING_TEST = """
    import base64, os, pytest, lib
    @pytest.mark.parametrize("token", [os.environ["FROM_VAULT"]])
    def test_header(token):
        print(lib.fetched())
        assert lib.is_fine(), base64.b64encode(f"me:{token}".encode())
"""
COSTLY_LIBRARY = """
    def redact(text): return "".join(letter for letter in text)
    def load(ids):
        database = sqlite3.connect(":memory:")
        for number in ids[:1]:
            database.execute(f"select 1 from (select 1 as id) as {fetched()} where id = {number} -- {fetched()}")
"""
COSTLY_TESTS = """
    import lib
    def test_redact(): lib.redact(lib.fetched())
    def test_load(): lib.load([1, 2, 3, 4])
"""


def variables_for_a_fetched_token(project):
    """The token lies in a file outside the project, where no list of secrets finds it."""
    vault = project.outputs.with_name("vault")
    vault.write_text(TOKEN)
    return {"VAULT_FILE": str(vault), "GITHUB_ACTIONS": "true"}


def run_with_every_output(project, *options, env=None, plugins=""):
    variables = variables_for_a_fetched_token(project) | (env or {})
    files = [f"--maremark-report={project.outputs}/page.html", f"--junitxml={project.outputs}/junit.xml"]
    return project.against(*options, *files, "-v", explain=True, env=variables, plugins=plugins)


def outputs_of(project, result):
    """Returns the text of each file that was written, by its name, and the verdict that was printed."""
    texts = {file.name: file.read_text() for file in project.outputs.rglob("*.*")}
    return texts | {"the verdict": result.output.partition("\nREJECT")[2]}


def commit_planted_secrets(project):
    """The patch breaks checks that handle secrets from variables, options, ignored files and addresses."""
    address = "https://me:planted-login@h.invalid/a.zip?token=planted-query"
    project.write({**IGNORED, ".gitignore": "__pycache__/\n.hypothesis/\n.env\nkeys/\nlocal_settings.py"})
    project.write({"lib.py": LIBRARY, "test_a.py": TESTS, "test_b.py": BENCHMARKS})
    project.write({"fetching.py": FETCHING + FAILING_LIBRARY, "test_fetching.py": FAILING_TESTS})
    project.commit({"conftest.py": FAKE_CLOCK + CONFTEST, "requirements.txt": f"other @ {address}1"})
    project.write({"requirements.txt": f"other @ {address}2"})
    project.edit("lib.py", "OK = True", "OK = False")
    project.edit("lib.py", '[1, os.environ["API_TOKEN"]]', '[1, os.environ["API_TOKEN"][1:]]')


def change_what_fetches_the_token(project):
    raising = 'raise ValueError(f"cannot use {fetched()} or " + repr("what only the parent has"))'
    project.edit("fetching.py", "fetched()[2:]", "fetched()[1:-1]")
    project.edit("fetching.py", raising, "pass")
    project.edit("fetching.py", "return True", "return False")
    project.write({"test_new.py": "import fetching\ndef test_mended(): fetching.mended()"})


def test_no_output_has_a_secret_or_a_value_that_pytest_did_not_print(project, long_batches, in_the_controller):
    in_the_controller("from pytest_maremark.properties.check import examples; examples._REPEATS = 1")
    ask_the_parent_only_once(project)
    commit_planted_secrets(project)
    change_what_fetches_the_token(project)
    options = ["--login=planted-login-4711", "--backend", "sqlite", "--maremark-seeds=1"]
    no_verdict_on_speed = "--maremark-budget=0.000001"

    result = run_with_every_output(project, *options, no_verdict_on_speed, env=VARIABLES, plugins=HYPOTHESIS)
    files = [f"--maremark-report={project.outputs}/plain.json", f"--junitxml={project.outputs}/plain.xml"]
    recorded = project.record("test_a.py", "test_b.py", *options, *files, env=VARIABLES, plugins=HYPOTHESIS)

    texts = outputs_of(project, result)
    assert len(texts) > 7
    for name, text in texts.items():
        assert re.findall(r".{0,40}lanted.{0,20}", text) == [], name
        if name != "junit.xml":  # pytest itself writes the reason of a skip there
            assert not re.findall(PIECES_OF_THE_TOKEN, text), name

    # The failures are still told, with stand-ins.
    verdict = texts["the verdict"]
    benchmarks = [(finding["id"], finding["reason"]) for finding in result.decision["benchmarks"]]
    assert recorded.code == 1
    assert ("test_b.py::test_changed", "result_changed") in benchmarks
    assert result.reasons()["test_failure"] == "regression"
    assert "result[1] was '<$API_TOKEN>', and is '<$API_TOKEN" in verdict
    assert "reproduce: pytest test_a.py::test_failure --backend sqlite\n" in verdict
    assert re.search("cannot use <str .*> or 'what only the parent has'", verdict)
    assert re.search("result.<str .*>. was <str .*18>, and is <str .*18>", verdict)
    assert "number=100000000000" in verdict.replace("_", "")  # so long a number shows only if it was drawn


def test_no_repeat_of_a_failure_shows_hidden_output_or_an_encoded_secret(project):
    library = FETCHING + FAILING_LIBRARY
    project.commit({"lib.py": library, "test_a.py": PRINTING_TEST, "conftest.py": CONFTEST})
    project.edit("lib.py", "return True", "return False")

    result = run_with_every_output(project, "--show-capture=no", FEWEST_REPEATS)

    assert list(result.reasons().values()) == ["regression"]
    header = base64.b64encode(b"me:planted-vault-4711").decode()
    for name, text in outputs_of(project, result).items():
        assert not re.findall(f"lanted|{header[8:16]}", text), name
        assert not re.findall(PIECES_OF_THE_TOKEN, text), name


def test_no_cost_shows_a_value_from_outside_the_project(project):
    project.commit({"lib.py": FETCHING + COSTLY_LIBRARY, "test_a.py": COSTLY_TESTS})
    project.edit("lib.py", "ids[:1]", "ids")
    project.edit("lib.py", '"".join(letter for letter in text)', "text and text[0] + redact(text[1:])")
    project.costs = "20"
    texts = outputs_of(project, run_with_every_output(project))

    for name, text in texts.items():
        assert not re.findall(PIECES_OF_THE_TOKEN, text), name
    assert "as <str of length 20> where id = ?" in texts["the verdict"].replace("#2 ", "")
