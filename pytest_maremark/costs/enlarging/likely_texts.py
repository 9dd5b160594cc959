"""The likeliest ways to make a test's text larger: repeating all of it, a line, a token, a pump or a bracket.

Nothing here is random. The test's text stays around the repeated part where it can, since it is known to be valid.

A `Text` is a row of pieces, of which some are to be repeated (see `recipes.py`). A *pump* is a prefix and a part to
repeat, on which a regular expression may backtrack (see `patterns.py`). A *slow text* is a pump that was measured to be
slow, with a tail. A *mark* is a token that is neither a word nor a number.
"""

import re
from collections.abc import Sequence

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.choosing import interleaved

from .backtracking import SlowText
from .patterns import Pump
from .recipes import NUMBER, Piece, Text

TOKEN = re.compile(r"[^\W\d]+|\d+|\r\n|.", re.DOTALL)
LINE = re.compile(r"[^\n]+\n*")
_NAME = re.compile(r"[^\W\d]\w*")
_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_SEPARATORS = ("", "\n", " ", "\n\n", ", ")
"""One of these follows each copy of a whole text."""
_INVALID = "\0"
"""Few parsers or patterns accept this, so at the end of a text it makes them fail after all their work."""

Span = tuple[int, int]


def likely_texts(text: str, words: Sequence[str], pumps: Sequence[Pump]) -> list[Text]:
    """Returns larger forms of a text, with the first of each family before the second of any.

    `words` are the short strings of the changed code, and `pumps` are those of its patterns.
    """
    lines = [match.span() for match in LINE.finditer(text)][: thresholds.MOST_REPEATED_LINES]
    tokens = _one_token_of_each_kind(text)
    marks = [text[start:end] for start, end in tokens if not text[start:end].isalnum()]
    families = [
        _whole_text_repeated(text),
        _whole_text_with_another_name_numbered(text),
        _lines_repeated_in_place(text, lines),
        _lines_repeated_alone(text, lines),
        [_repeated_in_place(text, start, end, text[start:end]) for start, end in tokens],
        [one_part_repeated(text[:start], text[start:end], _INVALID) for start, end in tokens],
        _words_repeated_alone([*words, *marks]),
        _pumps_alone(pumps),
        _pumps_after_the_text(text, pumps),
        _nestings(text),
    ]
    return interleaved(families)


def one_part_repeated(prefix: str, repeated: str, tail: str) -> Text:
    return Piece(prefix), Piece(repeated, repeats=True), Piece(tail)


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(text)))


def numbered(text: str, *names: str) -> str:
    """Returns the text with these names, or else its first, made to differ in each repeat, as a table's keys must."""
    chosen = names or names_in(text)[:1]

    def with_a_number(match: re.Match[str]) -> str:
        name = match.group()
        return name + NUMBER if name in chosen else name

    return _NAME.sub(with_a_number, text.replace(NUMBER, ""))


def placings_of(slow: SlowText, text: str) -> list[Text]:
    """Returns a slow text alone, and then at each place in the test's text, which knows the way to the pattern."""
    cuts = [match.start() for match in TOKEN.finditer(text[: thresholds.CHARACTERS_TO_PLACE_A_SLOW_TEXT_IN])]
    cuts.append(len(text))
    # Where the text has the repeated part already, the pattern may well be at work.
    cuts.sort(key=lambda cut: not text.startswith(slow.repeated[:1], cut))

    surroundings = [(slow.prefix, slow.tail), (f"a{slow.prefix}", f"{slow.tail}a")]
    for cut in cuts:
        tail_with_the_rest = (slow.tail or "a") + text[cut:]
        for prefix in (text[:cut] + slow.prefix, text[:cut]):
            surroundings.append((prefix, tail_with_the_rest))
            surroundings.append((prefix, slow.tail))
    return [one_part_repeated(prefix, slow.repeated, tail) for prefix, tail in dict.fromkeys(surroundings)]


def _one_token_of_each_kind(text: str) -> list[Span]:
    """Returns where each mark stands last. Of all words one stands for the others, and so does one number."""
    span_by_kind = {}
    for match in TOKEN.finditer(text):
        token = match.group()
        if not token.isalnum():
            kind = token
        elif token.isdigit():
            kind = "number"
        else:
            kind = "word"
        span_by_kind[kind] = match.span()
    return list(span_by_kind.values())


def _repeated_alone(part: str) -> Text:
    return (Piece(part, repeats=True),)


def _repeated_in_place(text: str, start: int, end: int, part: str) -> Text:
    """Returns the text with this part repeated between these positions. The copies of a last line get line ends."""
    begins_a_line = text[start - 1 : start] in ("", "\n")
    if begins_a_line and end == len(text) and not part.endswith("\n"):
        part += "\n"
    return one_part_repeated(text[:start], part, text[end:])


def _is_short(text: str) -> bool:
    return 0 < len(text) <= thresholds.MOST_CHARACTERS_OF_A_REPEATED_TEXT


def _whole_text_repeated(text: str) -> list[Text]:
    if not _is_short(text):
        return []
    forms = []
    for separator in _SEPARATORS:
        forms.append(_repeated_alone(text + separator))
        forms.append(_repeated_alone(numbered(text + separator)))
    return forms


def _whole_text_with_another_name_numbered(text: str) -> list[Text]:
    """The name that must differ in each copy may not be the first, so the others are tried too, from the last."""
    if not _is_short(text):
        return []
    line = text + "\n"
    later_names = names_in(line)[1:]
    later_names.reverse()
    return [_repeated_alone(numbered(line, name)) for name in later_names[: thresholds.MOST_NUMBERED_NAMES]]


def _lines_repeated_in_place(text: str, lines: Sequence[Span]) -> list[Text]:
    forms = []
    for start, end in lines:
        line = text[start:end]
        forms.append(_repeated_in_place(text, start, end, line))
        forms.append(_repeated_in_place(text, start, end, numbered(line) or line))
    return forms


def _lines_repeated_alone(text: str, lines: Sequence[Span]) -> list[Text]:
    forms = []
    for start, end in lines:
        line = text[start:end]
        forms.append(_repeated_alone(line))
        forms.append(_repeated_alone(numbered(line)))
    return forms


def _words_repeated_alone(words: Sequence[str]) -> list[Text]:
    forms = []
    for filler in ("", "a", " "):
        forms += [_repeated_alone(word + filler) for word in words]
    return forms


def _pumps_alone(pumps: Sequence[Pump]) -> list[Text]:
    forms = []
    for tail in (_INVALID, ""):
        forms += [one_part_repeated(pump.prefix, pump.repeated, tail) for pump in pumps]
    return forms


def _pumps_after_the_text(text: str, pumps: Sequence[Pump]) -> list[Text]:
    return [one_part_repeated(_text_before(text, pump) + pump.prefix, pump.repeated, _INVALID) for pump in pumps]


def _text_before(text: str, pump: Pump) -> str:
    """Returns the text up to where the pump's pattern may have matched, or else up to its last word."""
    first_character = pump.prefix[:1]
    if first_character and first_character in text:
        return text[: text.index(first_character)]
    return re.sub(r"\w+\W*$", "", text[: thresholds.MOST_CHARACTERS_OF_A_REPEATED_TEXT])


def _nestings(text: str) -> list[Text]:
    """Returns the text with the first pair of each kind of bracket inside itself."""
    forms = []
    for opening, closing in _BRACKETS.items():
        opens_at = text.find(opening)
        closes_at = text.find(closing, opens_at)
        if 0 <= opens_at < closes_at:
            forms += _nestings_of_a_pair(text, opens_at, closes_at)
    return forms


def _nestings_of_a_pair(text: str, opens_at: int, closes_at: int) -> list[Text]:
    """Returns forms in which the opening side and the closing side of one pair of brackets are each repeated.

    For `f(a, b)` they are such as `f(f(f(a, b)))` and `f(a, (a, (a, b)))`.
    """
    after_the_pair = closes_at + 1
    word_before = re.split(r"[\s,=]", text[:opens_at])[-1]
    word_after = re.split(r"\s", text[after_the_pair:])[0]
    # What is nested is the bare pair, the pair with the word before it, or the pair with the words on both sides.
    extents = [
        (opens_at, after_the_pair),
        (opens_at - len(word_before), after_the_pair),
        (opens_at - len(word_before), after_the_pair + len(word_after)),
    ]
    # The inner copy goes right after the opening bracket, right before the closing one, or before the last word.
    insertion_points = [opens_at + 1, closes_at]
    last_space = text.rfind(" ", opens_at, closes_at)
    if last_space >= 0:
        insertion_points.append(last_space + 1)

    forms: list[Text] = []
    for insertion_point in dict.fromkeys(insertion_points):
        for start, end in dict.fromkeys(extents):
            opening_side = Piece(text[start:insertion_point], repeats=True)
            innermost = Piece(text[insertion_point:closes_at])
            closing_side = Piece(text[closes_at:end], repeats=True)
            forms.append((Piece(text[:start]), opening_side, innermost, closing_side, Piece(text[end:])))
    return forms
