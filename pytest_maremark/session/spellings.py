"""Lists the forms in which a secret may show up in a text: in parts, escaped, or encoded.

`masking.py` searches for these forms.
"""

import re
import urllib.parse
from binascii import a2b_base64
from collections.abc import Iterator
from json.encoder import encode_basestring, encode_basestring_ascii

SHORTEST_SECRET = 6
"""A value with fewer characters, such as `true` or `8080`, would be found in any text."""
_SHORTEST_WORD = 8
"""A plain word or a plain number is more common still, so it must have this many characters."""
_LONGEST_WORD_OF_PROSE = 30
"""A part of a sentence with more characters than this is taken for a secret, even if it has no digit."""
_BASE64_GROUP = 4
"""Base64 writes three bytes as a group of this many letters."""

DELIMITERS = re.compile(r"""[\s:@?&=,;"'{}\[\]()<>\\]+|//""")
"""These separate the parts of an address, of a list or of JSON."""
LOGIN = re.compile(r"(?<=://)[^/\s@<>:]*:([^/\s@<>]+)(?=@)")
"""This matches `user:password` in an address. Its group is the password."""
MAY_BE_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{8,}={0,2}")
"""This matches what may be base64 or hex. The shortest secret takes 8 letters of base64."""
_HEX = re.compile(r"[0-9a-fA-F]{12,}")
"""The shortest secret takes 12 digits of hex."""
_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", "=")
"""This turns the URL-safe alphabet into the ordinary one, and drops the padding."""


def is_long_enough(text: str, shortest_word: int = _SHORTEST_WORD) -> bool:
    """Returns whether a text is too long to turn up by chance.

    A text that mixes digits with other characters needs `SHORTEST_SECRET` characters, and any other `shortest_word`.
    """
    is_mixed = re.search(r"\d", text) and not text.isdecimal()
    shortest = SHORTEST_SECRET if is_mixed else shortest_word
    return len(text) >= shortest


def parts_of(value: str) -> Iterator[str]:
    """Yields the value, and the parts that code may take from it, such as the password of an address.

    It leaves out what is too short to be searched for, and the ordinary words of a value that is a sentence.
    """
    has_several_words = len(value.split()) > 1
    is_prose = has_several_words and not value.lstrip().startswith(("{", "["))
    passwords = [urllib.parse.unquote(password) for password in LOGIN.findall(value)]
    for part in (value, *DELIMITERS.split(value), *passwords):
        if is_prose and part != value and _is_an_ordinary_word(part):
            continue
        if is_long_enough(part):
            yield part


def _is_an_ordinary_word(text: str) -> bool:
    return not re.search(r"\d", text) and len(text) <= _LONGEST_WORD_OF_PROSE


def spellings_of(value: str) -> set[str]:
    """Returns the value as Python, JSON and addresses write it, without any quotes around it."""
    as_ascii_json = encode_basestring_ascii(value)[1:-1]
    as_json_with_escaped_slashes = as_ascii_json.replace("/", "\\/")
    as_unicode_json = encode_basestring(value)[1:-1]
    plain_and_json = {value, as_ascii_json, as_json_with_escaped_slashes, as_unicode_json}
    as_string_literals = {repr(spelling)[1:-1] for spelling in plain_and_json}
    as_bytes_literal = repr(value.encode(errors="replace"))[2:-1]
    in_addresses = {
        urllib.parse.quote(value, safe="", errors="replace"),
        urllib.parse.quote(value, safe="/", errors="replace"),
        urllib.parse.quote_plus(value, errors="replace"),
    }
    return {*plain_and_json, *as_string_literals, as_bytes_literal, *in_addresses}


def decodings_of(encoded: str) -> Iterator[str]:
    """Yields what a match of `MAY_BE_ENCODED` would mean as base64 and as hex.

    The text may have lost its start, so every alignment is tried.
    """
    letters = encoded.translate(_TO_PLAIN_BASE64)
    for start in range(_BASE64_GROUP):
        aligned = letters[start:]
        filling = "A" * (-len(aligned) % _BASE64_GROUP)  # "A" stands for bits that are zero.
        yield a2b_base64(aligned + filling).decode(errors="replace")
    for digits in _HEX.findall(encoded):
        for aligned in (digits, digits[1:]):
            even_length = len(aligned) // 2 * 2
            yield bytes.fromhex(aligned[:even_length]).decode(errors="replace")
