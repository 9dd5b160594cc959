"""Secrets are planted by every route, and no output that is stored or uploaded has one."""

import base64
import hashlib
import json
import re
import urllib.parse

import msgspec
import pytest

from pytest_maremark.gate.scorer import score
from pytest_maremark.properties.inside.examples import made_up_in
from pytest_maremark.record.contents import Record
from pytest_maremark.record.corpus import Corpus
from pytest_maremark.record.events import AnyEvent, Example, Failure, Note
from pytest_maremark.record.public import PublicText
from pytest_maremark.record.reader import read_record
from pytest_maremark.record.storing import Censor
from pytest_maremark.session.masking import Secrets
from pytest_maremark.source.trees.secrets import texts_of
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
    options = ["--login=planted-login-4711", "--backend", "sqlite", "--maremark-seeds=1"]
    outputs = [f"--maremark-report={project.outputs}/page.html", f"--junitxml={project.outputs}/junit.xml"]
    result = project.against(
        *options, *outputs, FEWEST_REPEATS, "--maremark-explain=1", explain=True, env=VARIABLES, plugins=HYPOTHESIS
    )
    assert (result.reasons()["test_changed"], result.reasons()["test_failure"]) == ("result_changed", "regression")
    assert "result[1] was '<$API_TOKEN>', and is '<$API_TOKEN" in result.output
    assert "reproduce: pytest test_a.py::test_failure --backend sqlite\n" in result.output
    outputs = [f"--maremark-report={project.outputs}/plain.json", f"--junitxml={project.outputs}/plain.xml"]
    assert project.record(*options, *outputs, env=VARIABLES, plugins=HYPOTHESIS).code == 1
    texts = {file.name: file.read_text() for file in project.outputs.rglob("*.*")}
    assert len(texts) > 6
    texts["the verdict"] = result.output.partition("\nREJECT")[2]
    assert {name: found for name, text in texts.items() if (found := re.findall(r".{0,40}lanted.{0,20}", text))} == {}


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
    import base64, os, pytest, lib
    from hypothesis import given, strategies as st
    IS_IN_A_COPY = "MAREMARK_PINS" in os.environ
    def test_answer(bench): bench(lib.answer)
    def test_skipped(): pytest.skip(lib.fetched().upper())
    @pytest.mark.parametrize("token", [os.environ["FROM_VAULT"]])
    def test_header(token):
        print(lib.fetched())
        assert lib.is_fine(), base64.b64encode(f"me:{token}".encode())
    @given(st.just(lib.fetched()), st.text(min_size=3))
    def test_property(token, text): assert lib.is_fine() or not IS_IN_A_COPY, token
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


def outputs_with_a_fetched_token(project, *options):
    """Runs the gate with a token that lies in a file outside the project, where no list of secrets finds it."""
    vault = project.outputs.with_name("vault")
    vault.write_text(TOKEN)
    variables = {"VAULT_FILE": str(vault), "GITHUB_ACTIONS": "true"}
    files = [f"--maremark-report={project.outputs}/page.html", f"--junitxml={project.outputs}/junit.xml"]
    result = project.against(*options, *files, "-v", explain=True, env=variables, plugins=HYPOTHESIS)
    texts = {file.name: file.read_text() for file in project.outputs.rglob("*.*")}
    return texts | {"the verdict": result.output.partition("\nREJECT")[2]}


def test_no_failure_shows_a_value_that_pytest_did_not_print(project, long_batches):
    library = FETCHING + FAILING_LIBRARY
    project.commit({"lib.py": library, "test_a.py": FAILING_TESTS, "conftest.py": FAKE_CLOCK + CONFTEST})
    project.edit("lib.py", "fetched()[2:]", "fetched()[1:-1]")
    project.edit("lib.py", 'raise ValueError(f"cannot use {fetched()} or " + repr("what only the parent has"))', "pass")
    project.edit("lib.py", "return True", "return False")
    project.write({"test_new.py": "import lib\ndef test_mended(): lib.mended()"})
    options = ["--show-capture=no", "--maremark-seeds=1", "--maremark-explain=5", FEWEST_REPEATS]
    texts = outputs_with_a_fetched_token(project, *options)

    header = base64.b64encode(b"me:planted-vault-4711").decode()
    for name, text in texts.items():
        assert not re.findall(f"lanted|{header[8:16]}", text), name
        if name != "junit.xml":  # pytest itself writes the reason of a skip there
            assert not re.findall(PIECES_OF_THE_TOKEN, text), name
    assert re.search("cannot use <str .*> or 'what only the parent has'", texts["the verdict"])
    assert re.search("result.<str .*>. was <str .*18>, and is <str .*18>", texts["the verdict"])
    assert "text='000'" in texts["the verdict"]


def test_no_cost_shows_a_value_from_outside_the_project(project):
    project.commit({"lib.py": FETCHING + COSTLY_LIBRARY, "test_a.py": COSTLY_TESTS})
    project.edit("lib.py", "ids[:1]", "ids")
    project.edit("lib.py", '"".join(letter for letter in text)', "text and text[0] + redact(text[1:])")
    project.costs = "20"
    texts = outputs_with_a_fetched_token(project)

    for name, text in texts.items():
        assert not re.findall(PIECES_OF_THE_TOKEN, text), name
    assert "as <str of length 20> where id = ?" in texts["the verdict"].replace("#2 ", "")


TRACKED = """
    class OrderItem: shop = "Hello world"
    QUERY = ("first line\\n"
             "second line")
    URL = "https://API.example.com/users/"
    cards = [4111, 1111]
"""


@pytest.mark.parametrize(
    "message",
    [
        "result was 'Hello world', and is b'hello'",
        "assert 'first line\\nsecond line' == ''",
        "'Hello wo...ond line' and 'shopshopshop' and ', '",
        "ZeroDivisionError: division by zero",
        "TypeError: unsupported operand type(s) for +: 'int' and 'NoneType'",
        "FileNotFoundError: [Errno 2] No such file or directory",
        "OrderItem.DoesNotExist, IntegrityError",
        "4 times: SELECT ... FROM shop_orderitem T3 INNER JOIN users ON T3.shop_id = ? LIMIT ?",
        "4 times: GET api.example.com/users/?",
        "the parent's result[12500:18750] was 123,456,789 or 0.30000000000000004; the patch's got SIGSEGV",
        "'<$API_TOKEN>' and '<.env 0123456789>' in <temporary>/shop, or <$SHOP_PASSWORD 1c70699172>",
    ],
)
def test_what_is_public_is_shown(message):
    assert PublicText(Corpus(lambda: [TRACKED])).shown(message) == message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"KeyError: '{TOKEN}'", "KeyError: <str of length 20>"),
        (f"was '{TOKEN}', and is '{TOKEN[::-1]}'", "was <str of length 20>, and is <str #2 of length 20>"),
        (f"f(key=b'{TOKEN[3:7]}')", "f(key=<bytes of length 4>)"),
        (f"cannot use {hashlib.md5(TOKEN.encode()).hexdigest()}.", "cannot use <str of length 32>."),
        (f"GET {TOKEN.lower()}.example.com/users/?", "GET <str of length 32>/users/?"),
        (f"was '{TOKEN}...", "was '<str of length 20 or more>..."),
        ("was 'world Hello'", "was <str of length 11>"),
        ("was 'open the file'", "was <str of length 13>"),
        ("was 'Hello!$%&'", "was <str of length 9>"),
        ("bad password swordfish", "bad password <str of length 9>"),
        ("bad card 4111-1111-1111-1111 or 47114711", "bad card <str of length 19> or <number of length 8>"),
        ("bad пароль", "bad <str of length 6>"),
    ],
)
def test_any_other_text_is_shown_by_its_type_and_length(message, expected):
    public = PublicText(Corpus(lambda: [TRACKED]))
    for _ in range(60):  # the answers must be the same once the words are indexed
        assert public.shown(message) == expected


def test_what_pytest_printed_is_shown_without_its_known_secrets():
    censor = Censor(Secrets([("$KNOWN", "known-4711")]).mask, bool)
    censor.note_printed(f"assert '{TOKEN}' == 'known-4711'")
    stored = censor(Note(text=f"'{TOKEN}' is not 'known-4711', nor '{TOKEN[::-1]}'"))
    assert re.fullmatch(rf"'{TOKEN}' is not '<\$KNOWN \w+>', nor <str of length 20>", stored.text)


def test_a_traceback_shows_the_lines_of_the_libraries_that_it_names():
    line = 'raise JSONDecodeError("Expecting property name enclosed in double quotes", s, end)'
    traceback = f"/lib/python3.12/json/decoder.py:163: in JSONObject\n    {line}"
    assert PublicText().shown(traceback).endswith(line)


def test_an_example_shows_only_what_was_drawn():
    choices = "0:" + base64.b64encode(b"\0\x8aabcdefghij").decode()
    given = f"drawn='abcdefghij', built='0@A.com', number=123456789012, given='{TOKEN}'"
    example = Example(property_id="p", seed=1, witness="", input=given, choices=choices)
    public = PublicText()
    public.add(*made_up_in(example))
    assert public.shown(given) == given.replace(f"'{TOKEN}'", "<str of length 20>")


def test_the_file_behind_a_tracked_link_is_not_public(tmp_path):
    (tmp_path / "vault").write_text(TOKEN)
    (tmp_path / "link").symlink_to(tmp_path / "vault")
    assert list(texts_of(tmp_path, ["link"])) == ["link"]


ENCODINGS = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for addresses": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "hex": lambda text: text.encode().hex(),
    "capital hex": lambda text: text.encode().hex().upper(),
    "percent": urllib.parse.quote,
    "plus": urllib.parse.quote_plus,
    "JSON": json.dumps,
    "JSON in a literal": lambda text: repr(json.dumps(text)),
    "capitals": str.upper,
    "small letters": str.lower,
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("secret", [TOKEN, "onlyLettersInThisPassword", 'Zq~~~é"8/1 K?>fw&0L:m3+x'])
def test_a_known_secret_is_masked_in_its_usual_encodings(secret, encoding):
    secrets, encode = Secrets([("T", secret)]), ENCODINGS[encoding]
    for user in ("", "a:", "ab:", "abc:"):
        whole = encode(user + secret)
        start = len(encode(user)) + 14  # pytest keeps about so much of each end
        for text in (whole, f"{whole[:start]}...{whole[-14:]}"):
            left = re.sub(r"<T \w{10}>|\.\.\.", "", secrets.mask(f"Basic {text}").removeprefix("Basic "))
            assert len(left.strip("'\"")) <= len(encode(user).strip("'\"")), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("assert 'ghp_a1b2c3d4...y8z9k7m6' == ''", "assert '<T>...<T>' == ''"),
        ("production, localhost and /usr/lib", "production, localhost and /usr/lib"),
        ("tests/ghp_a1b2c3d4.py::test[ghp_a1b2c3d4]", "tests/ghp_a1b2c3d4.py::test[<T>]"),
        ("GET api.example.invalid", "GET api.example.invalid"),
        ("redis://:pw@host", "redis://<login>@host"),
    ],
)
def test_what_is_masked(text, expected):
    values = [("T", "ghp_a1b2c3d4e5f6y8z9k7m6"), ("M", "production"), ("P", "/usr/lib"), ("S", "local")]
    values.append(("E", "me@example.invalid"))
    assert (
        re.sub(r" \w{10}>", ">", Secrets(values, {"production", "example.invalid"}.__contains__).mask(text)) == expected
    )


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
