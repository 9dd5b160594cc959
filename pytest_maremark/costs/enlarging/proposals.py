"""The recipes that the search tries for one call: the likely ones first, then random ones, and variants of the best."""

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import get_args

from ..search import in_turns
from .patterns import pumps_for
from .recipes import NUMBER, Items, Piece, Recipe, Text
from .slots import Slot

_TOKEN = re.compile(r"[^\W\d]+|\d+|\r\n|.", re.DOTALL)
_WORD = re.compile(r"[^\W\d]\w*")
_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_FAILING_TAILS = ("", "\0", "!")
_FILLERS = ("a", " ", "\n", "1", "a ")
_LONGEST_PART, _LONGEST_WORD = 200, 12


class Proposer:
    def __init__(self, slots: Sequence[Slot], literals: Sequence[str], seed: int, *, has_an_object: bool) -> None:
        """`literals` are the strings of the changed code."""
        self._slots, self._random, self._has_an_object = slots, random.Random(seed), has_an_object
        self._texts = [slot for slot in slots if slot.text is not None]
        self._pumps = in_turns(map(pumps_for, literals))[:150]
        words = [text for text in literals if not (len(text) > 4 and text.isidentifier())]
        words += [part for pump in self._pumps for part in pump]
        self._words = [word for word in dict.fromkeys(words) if 0 < len(word) <= _LONGEST_WORD]

    def recipes(self) -> Iterator[Recipe]:
        """It has no end where there is a text."""
        lists = [list(self._of_collections([slot for slot in self._slots if slot.text is None]))]
        for slot in self._texts[:6]:
            likely = in_turns(self._likely(slot.text or ""))[: 400 if len(slot.path) == 1 else 12]
            lists.append([Recipe(((slot.path, pieces),)) for pieces in likely])
        yield from in_turns(lists)
        weights = [(slot.length + 1) ** 0.5 / 8 ** len(slot.path) for slot in self._texts]
        while self._texts:
            (slot,) = self._random.choices(self._texts, weights)
            yield Recipe(((slot.path, self._random_text(slot.text or "")),))

    def _of_collections(self, slots: list[Slot]) -> Iterator[Recipe]:
        def recipe(how: Items, *chosen: Slot) -> Recipe:
            items = 1 if how == "nested" else max(1, *(slot.length for slot in chosen))
            return Recipe(tuple((slot.path, how) for slot in chosen), items=items)

        filled = [slot for slot in slots if slot.length and slot.path[0][1] not in ("args", "kwargs")]
        shallow = [slot for slot in filled if len(slot.path) == 1 + (slot.path[0][1] == "self")]
        # An object's collections often belong together, as a graph's nodes and edges do.
        whole = [slot for slot in filled if all(is_attribute for is_attribute, _ in slot.path[1:])]
        whole = [slot for slot in whole if len(slot.path) < 3]
        for how in get_args(Items):
            yield from (recipe(how, *group) for group in (shallow, whole) if len(group) > 1 and how != "nested")
            for slot in slots:
                if how == "distinct" or (slot.length and (len(slot.path) == 1 or slot in shallow or how == "equal")):
                    yield recipe(how, slot)
            if how == "distinct":
                yield from (
                    recipe(how, *whole, inner) for inner in [slot for slot in filled if slot not in whole][:4] if whole
                )
                yield from [Recipe(calls=True)] * self._has_an_object

    def _likely(self, text: str) -> list[list[Text]]:
        lines = [found.span() for found in re.finditer(r"[^\n]+\n*", text)][:12]
        # Of all words one stands for the others, and so does one number.
        tokens = {
            found[0].isdigit() if found[0].isalnum() else found[0]: found.span() for found in _TOKEN.finditer(text)
        }
        marks = [mark for mark in tokens if isinstance(mark, str)]
        wholes = [text + glue for glue in ("", "\n", " ", "\n\n", ", ")] if 0 < len(text) <= _LONGEST_PART else []
        return [
            [(Piece(form, True),) for whole in wholes for form in (whole, _numbered(whole))],
            [_in_place(text, *span, form) for span in lines for form in (None, _numbered(text[slice(*span)]))],
            [(Piece(form, True),) for span in lines for form in (text[slice(*span)], _numbered(text[slice(*span)]))],
            [_in_place(text, *span) for span in tokens.values()],
            [(Piece(text[:start]), Piece(text[start:end], True), Piece("\0")) for start, end in tokens.values()],
            [(Piece(part + filler, True),) for filler in ("", *_FILLERS[:2]) for part in (*self._words, *marks)],
            [(Piece(before), Piece(part, True), Piece(tail)) for tail in ("\0", "") for before, part in self._pumps],
            [
                (Piece(_as_far_as(text, before) + before), Piece(part, True), Piece("\0"))
                for before, part in self._pumps
            ],
            list(_nestings(text)),
        ]

    def _part(self, text: str) -> str:
        """Returns a few tokens of the text, or of the changed code."""
        choose, tokens = self._random, _TOKEN.findall(text) or ["a"]
        if choose.random() < 0.5:
            start = choose.randrange(len(tokens))
            return "".join(tokens[start : start + choose.choice((1, 2, 2, 3, 3, 4, 6, 9))])
        marks = [token for token in tokens if not token.isalnum()] or tokens
        sources = (self._words or marks, marks, _FILLERS)
        return "".join(choose.choice(choose.choice(sources)) for _ in range(choose.randint(1, 3)))

    def _random_text(self, text: str) -> Text:
        choose, ends = self._random, [0, *(found.end() for found in _TOKEN.finditer(text))]
        places = itertools.accumulate([choose.randrange(len(ends)), *(choose.randint(low, 5) for low in (1, 0, 1))])
        start, end, later, last = (ends[min(place, len(ends) - 1)] for place in places)
        part = text[start:end] if choose.random() < 0.5 and end > start else self._part(text)
        repeated = Piece(_numbered(part) if choose.random() < 0.15 else part, True)
        before, form = Piece(choose.choice(("", text[:start], text[:start], self._part(text)))), choose.random()
        if form < 0.15:
            return (
                Piece(text[:start]),
                repeated,
                Piece(text[end:later]),
                Piece(text[later:last], True),
                Piece(text[last:]),
            )
        if form < 0.3:
            return before, repeated, Piece(choose.choice(("", *_FILLERS))), Piece(self._part(text), True)
        return before, repeated, Piece(choose.choice((*_FAILING_TAILS, text[end:], text[end:], self._part(text))))

    def variant_of(self, recipe: Recipe) -> Recipe | None:
        """Returns it with one piece changed, if it is of a text."""
        if len(recipe.parts) != 1 or isinstance(pieces := recipe.parts[0][1], str):
            return None
        choose, path = self._random, recipe.parts[0][0]
        part = self._part(next(slot.text or "" for slot in self._texts if slot.path == path))
        changed = [*[Piece("")] * pieces[0].repeats, *pieces, *[Piece("")] * pieces[-1].repeats]
        text, repeats = changed[place := choose.randrange(len(changed))]
        start, end = text[: (cut := choose.randint(0, len(text)))], text[cut:]
        form = choose.choice(("", start, end, start + end[1:], start + part + end, part))
        changed[place] = Piece(form, NUMBER in form or repeats != (choose.random() < 0.1))
        return Recipe(((path, tuple(changed)),)) if any(piece.repeats and piece.text for piece in changed) else None


def _numbered(part: str) -> str:
    """Returns it with a name that differs in each repeat, as the keys of a table must."""
    word = _WORD.search(part)
    return re.sub(rf"\b{re.escape(word[0])}\b", word[0] + NUMBER, part) if word else part


def _in_place(text: str, start: int, end: int, part: str | None = None) -> Text:
    part = part or text[start:end]
    is_a_last_line = end == len(text) and text[start - 1 : start] in ("", "\n") and not part.endswith("\n")
    return Piece(text[:start]), Piece(part + "\n" * is_a_last_line, True), Piece(text[end:])


def _as_far_as(text: str, beginning: str) -> str:
    """Returns the text up to where a pattern with this beginning may have matched, or else up to its last word."""
    place = text.find(beginning[:1]) if beginning else -1
    return text[:place] if place >= 0 else re.sub(r"\w+\W*$", "", text[:_LONGEST_PART])


def _nestings(text: str) -> Iterator[Text]:
    """Yields the text with each kind of bracket inside itself, alone and with what stands next to it."""
    for opening, closing in _BRACKETS.items():
        if 0 <= (start := text.find(opening)) < (end := text.find(closing, start)):
            name = start - len(re.split(r"[\s,=]", text[:start])[-1])
            after = end + 1 + len(re.split(r"\s", text[end + 1 :])[0])
            for middle in dict.fromkeys((start + 1, end, text.rfind(" ", start, end) + 1 or end)):
                for first, last in dict.fromkeys(((start, end + 1), (name, end + 1), (name, after))):
                    cuts = itertools.pairwise((0, first, middle, end, last, len(text)))
                    yield tuple(Piece(text[low:high], number % 2 == 1) for number, (low, high) in enumerate(cuts))
