"""The recipes that the search tries for one call: the likely ones first, then random ones, and variants of the best."""

import itertools
import random
import re
from collections.abc import Iterator, Sequence

from pytest_maremark.costs.choosing import in_turns

from .backtracking import SlowText
from .patterns import pumps_in_literal
from .recipes import NUMBER, Items, Piece, Recipe, Text
from .slots import Path, Slot

_TOKEN = re.compile(r"[^\W\d]+|\d+|\r\n|.", re.DOTALL)
_LINE = re.compile(r"[^\n]+\n*")
_WORD = re.compile(r"[^\W\d]\w*")
_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_WAYS: tuple[Items, ...] = ("distinct", "equal", "distinct in their first field", "reversed", "shuffled", "nested")
_FAILING_TAILS = ("", "\0", "!")
FILLERS = ("a", " ", "\n", "1", "a ")
_LONGEST_PART, _LONGEST_WORD = 200, 12
_NEAR_FOR_EACH_FAR = 5


class Proposer:
    def __init__(
        self,
        slots: Sequence[Slot],
        literals: Sequence[str],
        slow: Sequence[SlowText],
        seed: int,
        *,
        has_an_object: bool,
    ) -> None:
        """`literals` are the strings of the changed code, and `slow` the texts on which its patterns backtrack."""
        self._slots, self._random, self._has_an_object = slots, random.Random(seed), has_an_object
        self._slow = slow
        self._texts = [slot for slot in slots if slot.text is not None]
        self._pumps = in_turns(map(pumps_in_literal, literals))[:150]
        words = [text for text in literals if not (len(text) > 4 and text.isidentifier())]
        words += [part for pump in self._pumps for part in pump]
        self._words = [word for word in dict.fromkeys(words) if 0 < len(word) <= _LONGEST_WORD]

    def recipes(self) -> Iterator[Recipe]:
        """It has no end where there is a text."""
        yield from in_turns(
            [
                Recipe(((slot.path, pieces),))
                for pieces in in_turns(_around(one, slot.text or "") for one in self._slow)
            ][: 36 // len(slot.path)]
            for slot in self._texts[:4]
        )
        near = dict.fromkeys(self._likely_for([slot for slot in self._slots if slot.is_near]))
        far = (one for one in self._likely_for([slot for slot in self._slots if not slot.is_near]) if one not in near)
        for number, recipe in enumerate(near):
            yield from (recipe, *itertools.islice(far, number % _NEAR_FOR_EACH_FAR == 0))
        yield from far
        weights = [(slot.length + 1) ** 0.5 / 8 ** (len(slot.path) - 2 * slot.is_near) for slot in self._texts]
        while self._texts:
            (slot,) = self._random.choices(self._texts, weights)
            yield Recipe(((slot.path, self._random_text(slot.text or "")),))

    def _likely_for(self, slots: list[Slot]) -> list[Recipe]:
        collections = [slot for slot in slots if slot.text is None and not slot.as_a_number]
        numbers: list[tuple[Path, Items]] = [(slot.path, "larger") for slot in slots if slot.as_a_number]
        of_numbers = [Recipe(own) for own in (*zip(numbers), (*numbers,)) if own]
        of_texts = in_turns(map(self._of_a_text, [slot for slot in slots if slot.text is not None][:6]))
        return in_turns([self._of_collections(collections), of_texts, of_numbers])

    def _of_a_text(self, slot: Slot) -> list[Recipe]:
        likely = in_turns(self._likely(slot.text or ""))[: 400 // len(slot.path) ** 2 if slot.is_near else 12]
        return [Recipe(((slot.path, pieces),)) for pieces in likely]

    def _of_collections(self, slots: list[Slot]) -> Iterator[Recipe]:
        def recipe(how: Items, *chosen: Slot) -> Recipe:
            items = 1 if how == "nested" else max(1, *(slot.length for slot in chosen))
            return Recipe(tuple((slot.path, how) for slot in chosen), items=items)

        every = (slot for slot in self._slots if slot.text is None and not slot.as_a_number)
        filled = [slot for slot in every if slot.length and slot.path[0][1] not in ("args", "kwargs")]
        shallow = [slot for slot in filled if len(slot.path) == 1 + (slot.path[0][1] == "self")]
        # An object's collections often belong together, as a graph's nodes and edges do.
        whole = [slot for slot in filled if all(is_attribute for is_attribute, _ in slot.path[1:])]
        whole = [slot for slot in whole if len(slot.path) < 3]
        groups = [group for group in (shallow, whole) if len(group) > 1 and not {*group}.isdisjoint(slots)]
        for how in _WAYS:
            yield from (recipe(how, *group) for group in groups if how != "nested")
            for slot in slots:
                if how == "distinct" or (slot.length and (slot.is_near or slot in shallow or how == "equal")):
                    yield recipe(how, slot)
            if how == "distinct":
                yield from (
                    recipe(how, *whole, inner)
                    for inner in [slot for slot in slots if slot.length and slot not in whole][:4]
                    if whole
                )
                yield from [Recipe(calls=True)] * self._has_an_object

    def _likely(self, text: str) -> list[list[Text]]:
        lines = [found.span() for found in _LINE.finditer(text)][:12]
        # Of all words one stands for the others, and so does one number.
        tokens = {
            found[0].isdigit() if found[0].isalnum() else found[0]: found.span() for found in _TOKEN.finditer(text)
        }
        marks = [mark for mark in tokens if isinstance(mark, str)]
        wholes = [text + glue for glue in ("", "\n", " ", "\n\n", ", ")] if 0 < len(text) <= _LONGEST_PART else []
        return [
            [(Piece(form, True),) for whole in wholes for form in (whole, _numbered(whole))],
            [(Piece(_numbered(whole, name), True),) for whole in wholes[1:2] for name in _names_in(whole)[:0:-1][:6]],
            [_in_place(text, *span, form) for span in lines for form in (None, _numbered(text[slice(*span)]))],
            [(Piece(form, True),) for span in lines for form in (text[slice(*span)], _numbered(text[slice(*span)]))],
            [_in_place(text, *span) for span in tokens.values()],
            [(Piece(text[:start]), Piece(text[start:end], True), Piece("\0")) for start, end in tokens.values()],
            [(Piece(part + filler, True),) for filler in ("", *FILLERS[:2]) for part in (*self._words, *marks)],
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
        sources = (self._words or marks, marks, FILLERS)
        return "".join(choose.choice(choose.choice(sources)) for _ in range(choose.randint(1, 3)))

    def _random_text(self, text: str) -> Text:
        choose = self._random
        if self._slow and choose.random() < 0.4:
            return choose.choice(_around(choose.choice(self._slow), text))
        units = _LINE if "\n" in text[:-1] and choose.random() < 0.3 else _TOKEN
        ends = [0, *(found.end() for found in units.finditer(text))]
        places = itertools.accumulate([choose.randrange(len(ends)), *(choose.randint(low, 5) for low in (1, 0, 1))])
        start, end, later, last = (ends[min(place, len(ends) - 1)] for place in places)
        part = text[start:end] if choose.random() < 0.5 and end > start else self._part(text)
        repeated = Piece(
            self._with_numbers(part) if choose.random() < (0.15 if units is _TOKEN else 0.7) else part, True
        )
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
            return before, repeated, Piece(choose.choice(("", *FILLERS))), Piece(self._part(text), True)
        return before, repeated, Piece(choose.choice((*_FAILING_TAILS, text[end:], text[end:], self._part(text))))

    def _with_numbers(self, part: str) -> str:
        names = _names_in(part)
        return _numbered(part, *self._random.sample(names, self._random.randint(0, len(names))))

    def variant_of(self, recipe: Recipe) -> Recipe | None:
        """Returns it with one piece changed, if it is of a text."""
        if len(recipe.parts) != 1 or isinstance(pieces := recipe.parts[0][1], str):
            return None
        choose, path = self._random, recipe.parts[0][0]
        part = self._part(next(slot.text or "" for slot in self._texts if slot.path == path))
        changed = [*[Piece("")] * pieces[0].repeats, *pieces, *[Piece("")] * pieces[-1].repeats]
        text, repeats = changed[place := choose.randrange(len(changed))]
        start, end = text[: (cut := choose.randint(0, len(text)))], text[cut:]
        form = choose.choice(("", start, end, start + end[1:], start + part + end, part, self._with_numbers(text)))
        changed[place] = Piece(form, NUMBER in form or repeats != (choose.random() < 0.1))
        return Recipe(((path, tuple(changed)),)) if any(piece.repeats and piece.text for piece in changed) else None


def _names_in(part: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(part)))


def _numbered(part: str, *names: str) -> str:
    """Returns it with these names, or else its first, made to differ in each repeat, as the keys of a table must."""
    chosen = names or _names_in(part)[:1]
    return _WORD.sub(lambda word: word[0] + NUMBER * (word[0] in chosen), part.replace(NUMBER, ""))


def _around(slow: SlowText, text: str) -> list[Text]:
    """Returns it alone, and at places in the test's text, which knows the way to the pattern."""
    before, part, tail, _ = slow
    cuts = [found.start() for found in _TOKEN.finditer(text[: 2 * _LONGEST_PART])] + [len(text)]
    # Where the text has the repeated part already, the pattern may well be at work.
    cuts.sort(key=lambda cut: not text.startswith(part[:1], cut))
    forms = [(before, tail), (f"a{before}", f"{tail}a")]
    for cut in cuts:
        forms += [(text[:cut] + own, end) for own in (before, "") for end in (f"{tail or 'a'}{text[cut:]}", tail)]
    return [(Piece(start), Piece(part, True), Piece(end)) for start, end in dict.fromkeys(forms)]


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
