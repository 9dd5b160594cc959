"""Twenty varied pieces of work, from 1 µs to 10 ms. This file is copied into a repository as its code."""

import bisect
import collections
import copy
import dataclasses
import hashlib
import heapq
import json
import pickle
import random
import re
import textwrap
import zlib
from fractions import Fraction

import numpy as np

rng = random.Random(0)
WORDS = ["".join(rng.choices("abcdefgh", k=rng.randrange(2, 9))) for _ in range(2000)]
NUMBERS = [rng.random() for _ in range(2000)]
ORDERED = sorted(NUMBERS)
TEXT = " ".join(WORDS)
TREE = {word: {"id": index, "tags": WORDS[index : index + 3]} for index, word in enumerate(WORDS[:100])}
JSON = json.dumps(TREE)
BYTES = TEXT.encode()
ARRAY = np.random.default_rng(0).random(20_000)
PATTERN = re.compile(r"\ba\w+h\b")


@dataclasses.dataclass
class Point:
    x: int
    y: int


def format_line():
    return f"{WORDS[3]:>12} {NUMBERS[5]:.3f} {len(TEXT):,}"


def bisect_few():
    return [bisect.bisect(ORDERED, number) for number in NUMBERS[:16]]


def integer_loop():
    total = 0
    for number in range(2000):
        total += number * number % 7
    return total


def count_words():
    counts = {}
    for word in WORDS:
        counts[word] = counts.get(word, 0) + 1
    return counts


def wrap_text():
    return textwrap.wrap(TEXT[:1500], 60)


def sum_fractions():
    return sum(Fraction(1, number) for number in range(1, 60))


def fibonacci(number=17):
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def sieve():
    primes = []
    for number in range(2, 4000):
        if all(number % prime for prime in primes):
            primes.append(number)
    return primes


def parse_json():
    return json.loads(JSON)


def sort_floats():
    return sorted(NUMBERS)


def find_pattern():
    return PATTERN.findall(TEXT)


def compress():
    return zlib.compress(BYTES)


def hash_bytes():
    return hashlib.sha256(BYTES).digest()


def merge_heap():
    return heapq.nsmallest(50, NUMBERS), collections.Counter(WORDS).most_common(5)


def make_objects():
    return [Point(number, -number) for number in range(3000)]


def deep_copy():
    return copy.deepcopy(TREE)


def pickle_tree():
    return pickle.loads(pickle.dumps(TREE))


def numpy_small():
    return ARRAY[:64].sum()


def numpy_sort():
    return np.sort(ARRAY)


def numpy_arithmetic():
    return np.sqrt(ARRAY * ARRAY + 1).cumsum()
