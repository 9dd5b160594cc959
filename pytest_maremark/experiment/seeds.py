"""Seeds for every level of a run, kept apart from each other and independent of `hash()`."""

import hashlib
import json
from typing import TYPE_CHECKING, NamedTuple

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
