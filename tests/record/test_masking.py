"""Which texts a record may show, and how it hides the others."""

import base64
import hashlib
import json
import re
import urllib.parse

import msgspec
import pytest

from pytest_maremark.gate.scorer import score
from pytest_maremark.properties.inside.examples import made_up_in
from pytest_maremark.record import environment
from pytest_maremark.record.contents import Record
from pytest_maremark.record.corpus import Corpus
from pytest_maremark.record.events import AnyEvent, Example, Failure, Note
from pytest_maremark.record.public import PublicText
from pytest_maremark.record.reader import read_record
from pytest_maremark.record.storing import Censor
from pytest_maremark.session.masking import Secrets
from pytest_maremark.source.trees.secrets import texts_of
from tests.record.test_samples import SAMPLES

TOKEN = "Zq81Kfw0Lm3xVb7Tn5Ry"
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


def test_a_record_does_not_name_its_host(monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "anns-laptop")
    assert "anns-laptop" not in repr(environment.capture())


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
