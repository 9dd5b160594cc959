"""Twenty varied pieces of work, from 1 µs to 10 ms. This file is copied into a repository as its code.

Each makes one pass over 100 like units. A planted slowdown of 5% passes over five of them a second time.
"""

import bisect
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

PLANTED = {}


def units(name, make):
    made = [make(random.Random(index)) for index in range(100)]
    return made + made[: PLANTED.get(name, 0)]


def flat(name, make):
    return [item for unit in units(name, make) for item in unit]


def words(rng, count=20):
    return ["".join(rng.choices("abcdefgh", k=rng.randrange(2, 9))) for _ in range(count)]


def floats(rng, count=20):
    return [rng.random() for _ in range(count)]


def record(rng):
    return {"id": rng.randrange(10**5, 10**6), "tags": words(rng, 3), "score": rng.random()}


@dataclasses.dataclass
class Point:
    x: int
    y: int


def _fibonacci(number):
    return number if number < 2 else _fibonacci(number - 1) + _fibonacci(number - 2)


SUMMANDS = flat("sum_floats", lambda rng: floats(rng, 3))
ORDERED = sorted(floats(random.Random(0), 2000))
NEEDLES = units("bisect_each", random.Random.random)
INTEGERS = flat("integer_loop", lambda rng: rng.sample(range(2000), 20))
VOCABULARY = words(random.Random(0), 2000)
WORDS = flat("count_words", lambda rng: rng.choices(VOCABULARY[:200], k=20))
PARAGRAPHS = units("wrap_text", lambda rng: " ".join(rng.choices(VOCABULARY, k=20)))
DENOMINATORS = units("sum_fractions", lambda rng: rng.randrange(2, 12))
DEPTHS = units("fibonacci", lambda rng: 13)
PRICES = units("format_lines", record)
JSON = json.dumps(units("parse_json", record))
UNSORTED = units("sort_floats", floats)
TEXT = " ".join(flat("find_pattern", lambda rng: rng.choices(VOCABULARY, k=20)))
PATTERN = re.compile(r"\ba\w+h\b")
CHUNKS = units("compress", lambda rng: " ".join(rng.choices(VOCABULARY, k=100)).encode())
BYTES = b"".join(units("hash_bytes", lambda rng: rng.randbytes(128)))
HEAPS = units("heap_top", floats)
COORDINATES = flat("make_objects", lambda rng: rng.sample(range(1000), 5))
RECORDS = units("deep_copy", record)
PICKLED = units("pickle_records", record)
VECTORS = units("numpy_small", lambda rng: np.array(floats(rng, 8)))
MATRIX = np.array(units("numpy_sort", lambda rng: floats(rng, 200)))
ARRAY = np.array(flat("numpy_arithmetic", lambda rng: floats(rng, 100)))


def sum_floats():
    return sum(SUMMANDS)


def bisect_each():
    return [bisect.bisect(ORDERED, number) for number in NEEDLES]


def integer_loop():
    total = 0
    for number in INTEGERS:
        total += number * number % 7
    return total


def count_words():
    counts = {}
    for word in WORDS:
        counts[word] = counts.get(word, 0) + 1
    return counts


def wrap_text():
    return [textwrap.wrap(paragraph, 40) for paragraph in PARAGRAPHS]


def sum_fractions():
    return sum(Fraction(1, number) for number in DENOMINATORS)


def fibonacci():
    return [_fibonacci(depth) for depth in DEPTHS]


def format_lines():
    return "\n".join(f"{one['tags'][0]:>12} {one['score']:.3f} {one['id']:,}" for one in PRICES)


def parse_json():
    return json.loads(JSON)


def sort_floats():
    return [sorted(numbers) for numbers in UNSORTED]


def find_pattern():
    return PATTERN.findall(TEXT)


def compress():
    return [zlib.compress(chunk) for chunk in CHUNKS]


def hash_bytes():
    return hashlib.sha256(BYTES).digest()


def heap_top():
    return [heapq.nsmallest(3, numbers) for numbers in HEAPS]


def make_objects():
    return [Point(number, -number) for number in COORDINATES]


def deep_copy():
    return [copy.deepcopy(one) for one in RECORDS]


def pickle_records():
    return [pickle.loads(pickle.dumps(one)) for one in PICKLED]


def numpy_small():
    return [vector.sum() for vector in VECTORS]


def numpy_sort():
    return np.sort(MATRIX)


def numpy_arithmetic():
    return np.sqrt(ARRAY * ARRAY + 1).cumsum()
