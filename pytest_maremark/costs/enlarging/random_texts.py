"""Random ways to make a test's text larger, and random changes to a way that has shown promise.

All draws come from one seeded generator, so the same patch gets the same texts. Reordering them changes every text.

A `Text` is a row of pieces, of which some are to be repeated (see `recipes.py`). A *slow text* is one on which a
changed regular expression was seen to backtrack (see `backtracking.py`).
"""

import random
from collections.abc import Sequence

from pytest_maremark.costs import thresholds

from .backtracking import SlowText
from .likely_texts import LINE, TOKEN, names_in, numbered, placings_of
from .recipes import NUMBER, Piece, Text

FILLERS = ("a", " ", "\n", "1", "a ")
"""These are mixed into texts, beside the tokens of the test's text and the strings of the changed code."""
_FAILING_TAILS = ("", "\0", "!")


class RandomTexts:
    """Draws larger forms of a text, and mutations of such forms."""

    def __init__(self, generator: random.Random, words: Sequence[str], slow_texts: Sequence[SlowText]) -> None:
        """`words` are the short strings of the changed code, and its patterns backtrack on `slow_texts`."""
        self._random = generator
        self._words = words
        self._slow_texts = slow_texts

    def larger_form_of(self, text: str) -> Text:
        """Returns pieces of which one or two are repeated. Most are cut from the test's text."""
        if self._slow_texts and self._happens(thresholds.CHANCE_OF_A_SLOW_TEXT):
            slow_text = self._random.choice(self._slow_texts)
            return self._random.choice(placings_of(slow_text, text))

        has_several_lines = "\n" in text[:-1]
        by_lines = has_several_lines and self._happens(thresholds.CHANCE_OF_WHOLE_LINES)
        start, end, second_start, second_end = self._two_stretches_of(text, by_lines=by_lines)
        repeated = self._repeated_piece(text, text[start:end], by_lines=by_lines)
        before = text[:start]
        after = text[end:]
        # The test's own surroundings stand twice among the choices, so they are the likeliest.
        prefix = Piece(self._random.choice(("", before, before, self._fragment(text))))

        draw = self._random.random()
        if draw < thresholds.CHANCE_OF_TWO_STRETCHES:
            between = Piece(text[end:second_start])
            second_stretch = Piece(text[second_start:second_end], repeats=True)
            return Piece(before), repeated, between, second_stretch, Piece(text[second_end:])
        if draw < thresholds.CHANCE_OF_TWO_REPEATED_PIECES:
            between = Piece(self._random.choice(("", *FILLERS)))
            return prefix, repeated, between, Piece(self._fragment(text), repeats=True)
        tail = Piece(self._random.choice((*_FAILING_TAILS, after, after, self._fragment(text))))
        return prefix, repeated, tail

    def mutation_of(self, pieces: Text, text: str) -> Text | None:
        """Returns the pieces with one of them changed, or None if that leaves nothing to repeat."""
        fragment = self._fragment(text)
        # An empty piece at each end lets a prefix or a tail come about.
        mutated = list(pieces)
        if pieces[0].repeats:
            mutated.insert(0, Piece(""))
        if pieces[-1].repeats:
            mutated.append(Piece(""))
        position = self._random.randrange(len(mutated))
        mutated[position] = self._mutated_piece(mutated[position], fragment)
        if any(piece.repeats and piece.text for piece in mutated):
            return tuple(mutated)
        return None

    def _mutated_piece(self, piece: Piece, fragment: str) -> Piece:
        """Empties, cuts, shortens, extends, replaces or numbers a piece. It may also start or stop repeating."""
        cut = self._random.randint(0, len(piece.text))
        head = piece.text[:cut]
        rest = piece.text[cut:]
        options = ("", head, rest, head + rest[1:], head + fragment + rest, fragment, self._with_numbers(piece.text))
        new_text = self._random.choice(options)
        if NUMBER in new_text:
            return Piece(new_text, repeats=True)
        if self._happens(thresholds.CHANCE_TO_TOGGLE_A_REPEAT):
            return Piece(new_text, repeats=not piece.repeats)
        return Piece(new_text, repeats=piece.repeats)

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance

    def _two_stretches_of(self, text: str, *, by_lines: bool) -> list[int]:
        """Returns the starts and ends of two short stretches of lines or tokens, which lie near to each other."""
        unit = LINE if by_lines else TOKEN
        boundaries = [0, *(match.end() for match in unit.finditer(text))]
        longest = thresholds.MOST_UNITS_IN_A_STRETCH
        start = self._random.randrange(len(boundaries))
        end = start + self._random.randint(1, longest)
        second_start = end + self._random.randint(0, longest)
        second_end = second_start + self._random.randint(1, longest)
        last = len(boundaries) - 1
        return [boundaries[min(index, last)] for index in (start, end, second_start, second_end)]

    def _repeated_piece(self, text: str, stretch: str, *, by_lines: bool) -> Piece:
        """Returns this stretch of the text or a fragment, perhaps with names that differ in each repeat."""
        prefers_the_stretch = self._happens(thresholds.CHANCE_TO_REPEAT_THE_STRETCH)
        part = stretch if prefers_the_stretch and stretch else self._fragment(text)
        chance_of_numbers = thresholds.CHANCE_OF_NUMBERED_LINES if by_lines else thresholds.CHANCE_OF_NUMBERED_TOKENS
        if self._happens(chance_of_numbers):
            part = self._with_numbers(part)
        return Piece(part, repeats=True)

    def _fragment(self, text: str) -> str:
        """Returns a few consecutive tokens of the text, or a mix of its marks, the changed code's words and fillers."""
        tokens = TOKEN.findall(text) or ["a"]
        if self._happens(thresholds.CHANCE_OF_CONSECUTIVE_TOKENS):
            start = self._random.randrange(len(tokens))
            length = self._random.choice(thresholds.LENGTHS_OF_CONSECUTIVE_TOKENS)
            return "".join(tokens[start : start + length])
        marks = [token for token in tokens if not token.isalnum()] or tokens
        sources = (self._words or marks, marks, FILLERS)
        mixed = ""
        for _ in range(self._random.randint(1, thresholds.MOST_MIXED_TOKENS)):
            source = self._random.choice(sources)
            mixed += self._random.choice(source)
        return mixed

    def _with_numbers(self, part: str) -> str:
        """Returns the part with some of its names made to differ in each repeat."""
        names = names_in(part)
        count = self._random.randint(0, len(names))
        return numbered(part, *self._random.sample(names, count))
