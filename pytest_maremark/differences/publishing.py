"""Which texts of a difference may be shown, under the rule for values (`record/public.py`).

A text that the search made from public ones is public. An answer is the project's work on that text, and may hold
anything else that the project can read, such as a key. So it is public only if each of its words is: it stands in the
call, or in a tracked file, or is too short to be a secret.
"""

import re

from pytest_maremark.record.public import LITERAL, PublicText

from .scripts import Node, nodes_in
from .wording import Wording

_WORD = re.compile(r"[^\W\d_]+|\d+")
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|[nrt])")
_OUR_WORDS = ("raises", "pytest", "match")
_MOST_LETTERS = 2
_MOST_DIGITS_IN_A_TEXT = 4
_MOST_DIGITS = 7
"""A word that is no longer than these is a unit, a count or a part of a date."""
_MOST_UNKNOWN_WORDS = 4
"""More of those short words together may be a key after all."""
_CODES_OF_LETTERS = range(ord("A"), ord("z") + 1)
"""Many such numbers together may be a key too, byte by byte."""


def publish(wording: Wording, script: Node, public: PublicText) -> bool:
    """Makes public what may be shown. Returns whether that is all of the wording."""
    constants = [node for _, node in nodes_in(script) if node.kind == "constant"]
    is_made_up = all(node.is_public or public.holds(_as_text(node.value)) for node in constants)
    if not is_made_up:
        return False
    public.add(wording.call)
    call = _ESCAPE.sub(" ", wording.call).casefold()
    has_a_number = any(type(node.value) in (int, float) for node in constants)
    shown = [answer for answer in (wording.parent, wording.patch) if _is_harmless(answer, call, public, has_a_number)]
    public.add(*shown)
    is_all_shown = wording.parent in shown and _is_harmless(wording.pin, call, public, has_a_number)
    if is_all_shown:
        public.add(wording.pin)
    return is_all_shown


def _as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _is_harmless(answer: str, call: str, public: PublicText, has_a_number: bool) -> bool:
    """A long number is harmless outside a text, if the call passes numbers from which it may have been worked out."""
    in_texts = {word for literal in LITERAL.findall(answer) for word in _WORD.findall(literal)}
    short_words = 0
    codes = 0
    for word in set(_WORD.findall(_ESCAPE.sub(" ", answer))):
        if word.casefold() in call or word in _OUR_WORDS or public.is_a_name_of_python(word):
            continue
        if word.isdecimal() and word not in in_texts:
            codes += int(word[: _MOST_DIGITS + 1]) in _CODES_OF_LETTERS
            if (len(word) > _MOST_DIGITS and not has_a_number) or codes > _MOST_UNKNOWN_WORDS:
                return False
        elif not public.holds(word):
            short_words += 1
            is_short = len(word) <= (_MOST_DIGITS_IN_A_TEXT if word.isdecimal() else _MOST_LETTERS)
            if not is_short or short_words > _MOST_UNKNOWN_WORDS:
                return False
    return True
