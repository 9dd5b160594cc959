"""Seeds for every level of a run, kept apart from each other and independent of `hash()`."""

import contextlib
import hashlib
import json
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class Seeds(NamedTuple):
    run: int
    suite: str = ""
    case: str = ""

    def derive(self, purpose: str, *, dataset: int = 0, repetition: int = 0, block: int = 0) -> int:
        # JSON keeps ("ab", "c") apart from ("a", "bc").
        path = json.dumps([*self, purpose, dataset, repetition, block])
        return int.from_bytes(hashlib.sha256(path.encode()).digest()[:8])

    def rng(self, purpose: str, *, dataset: int = 0) -> "np.random.Generator":
        import numpy as np  # a worker that times pure Python never pays for this import

        return np.random.default_rng(self.derive(purpose, dataset=dataset))


@contextlib.contextmanager
def seeded_entropy(seed: int) -> Iterator[None]:
    """So that `default_rng()` and `random.Random()` make the same inputs on both sides, though they have no seed."""
    source, module = random.Random(seed), vars(random)
    urandom, reseed = module["_urandom"], random.Random.seed

    def seed_from_source(self: random.Random, a: Any = None, version: int = 2) -> None:
        reseed(self, source.getrandbits(64) if a is None else a, version)

    module["_urandom"], random.Random.seed = source.randbytes, seed_from_source  # type: ignore[method-assign]
    try:
        yield
    finally:
        module["_urandom"], random.Random.seed = urandom, reseed  # type: ignore[method-assign]
