"""Seeds for every level of a run. They are independent of each other, and of `hash()`, which differs by process."""

import contextlib
import hashlib
import json
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

_SEED_BYTES = 8
"""A seed has this many bytes, so that two purposes do not get the same one by chance."""


class Seeds(NamedTuple):
    """The run's seed and a place in the run, from which every seed for that place is derived."""

    run: int
    suite: str = ""
    case: str = ""

    def derive(self, purpose: str, *, dataset: int = 0, repetition: int = 0, block: int = 0) -> int:
        """Returns a seed that is the same in every process, and changes with each of the arguments."""
        # JSON keeps ("ab", "c") apart from ("a", "bc").
        path = json.dumps([self.run, self.suite, self.case, purpose, dataset, repetition, block])
        digest = hashlib.sha256(path.encode()).digest()
        return int.from_bytes(digest[:_SEED_BYTES])

    def rng(self, purpose: str, *, dataset: int = 0) -> "np.random.Generator":
        """Returns a new NumPy generator with the derived seed."""
        import numpy as np  # A worker that times pure Python never pays for this import.

        return np.random.default_rng(self.derive(purpose, dataset=dataset))


@contextlib.contextmanager
def seeded_entropy(seed: int) -> Iterator[None]:
    """Makes generators that are created without a seed repeatable, so that both sides get the same inputs from them.

    `numpy.random.default_rng()` gets its entropy through `random._urandom`. `random.Random()` gets its own in C, so
    its `seed` method is replaced too.
    """
    source = random.Random(seed)
    random_globals = vars(random)
    real_urandom = random_globals["_urandom"]
    real_seed = random.Random.seed

    def seed_from_source(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            a = source.getrandbits(8 * _SEED_BYTES)
        real_seed(self, a, version)

    random_globals["_urandom"] = source.randbytes
    random.Random.seed = seed_from_source  # type: ignore[method-assign]
    try:
        yield
    finally:
        random_globals["_urandom"] = real_urandom
        random.Random.seed = real_seed  # type: ignore[method-assign]
