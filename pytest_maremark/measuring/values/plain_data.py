"""Fingerprints and fresh copies of plain data: built-in containers and arrays, however nested.

Pickle does the walking, since it is as fast as C and knows about cycles. But it pickles only the plain parts. Any other
object is a *leaf*: it is set aside in a list, and the pickle holds its index there. A digest of the pickle therefore
changes with any plain part, and loading the pickle gives a copy that shares its leaves with the original. NumPy's
arrays are leaves too, and are digested and copied by their own means.
"""

import array
import collections
import copy
import hashlib
import io
import pickle
import sys
import types
from typing import Any, NamedTuple

from pytest_maremark.record.text import show

_PLAIN_TYPES = {
    array.array,
    collections.Counter,
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
    io.BytesIO,
    io.StringIO,
}
"""These are plain too, beside the built-in types that pickle handles without asking `reducer_override`."""
_ATOMS = {int, float, complex, bool, str, bytes, type(None)}
"""A value of these types cannot change, and so needs no copy."""

_PICKLE_PROTOCOL = 5
"""The protocol is fixed, so that a fingerprint does not change with Python's default."""
_FINGERPRINTED_LEAVES = 100
"""A fingerprint includes the `repr` of up to this many leaves, to bound its cost."""
_FINGERPRINT_DIGITS = 16
"""A fingerprint has this many hexadecimal digits, which is enough to tell inputs apart."""
_MEMORY_PER_PICKLED_BYTE = 8
"""Plain data is taken to need this many times as much memory as its pickle."""


def is_sparse(value: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices. It does not import SciPy, without which there can be none."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_array(value: object) -> bool:
    """Whether this is a NumPy array. It does not import NumPy, without which there can be none."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def _leaf(index: int) -> None:
    """Is never called. In a pickle, a call of it stands for the leaf with this index.

    Its name and module are part of each such pickle, so to rename or move it changes the fingerprints in records.
    """


class _Packer(pickle.Pickler):
    """Pickles the plain parts of a value, and sets the others aside in `leaves`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=_PICKLE_PROTOCOL)
        self.leaves: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        if obj is _leaf or type(obj) in _PLAIN_TYPES:
            return NotImplemented  # This tells pickle to go on in its usual way.
        self.leaves.append(obj)
        return _leaf, (len(self.leaves) - 1,)


class _DeepPacker(_Packer):
    """Also walks the attributes of ordinary objects. Its pickle is only ever digested, and cannot be loaded."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) in _PLAIN_TYPES or isinstance(obj, type | types.FunctionType | types.ModuleType):
            return super().reducer_override(obj)

        # An instance of a subclass of a container has items as well as attributes.
        items: list[Any] | None = None
        if isinstance(obj, dict):
            items = list(obj.items())
        elif isinstance(obj, list | set):
            items = list(obj)
        attributes = object.__getstate__(obj)
        if attributes or items:
            # As the state and not as arguments, these are pickled after the object, and so may refer back to it.
            return _leaf, (), [attributes, items]
        return super().reducer_override(obj)


class _Unpacker(pickle.Unpickler):
    """Loads the pickle of a `_Packer`, with these `leaves` in their places."""

    leaves: list[Any]

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        # The only global in such a pickle is `_leaf`, since classes are leaves too.
        return self.leaves.__getitem__


class _FirstLeaf:
    """Pickles as the leaf with index 0."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _leaf, (0,)


class _Packed(NamedTuple):
    pickled: bytes
    leaves: list[Any]

    @property
    def arrays(self) -> list[Any]:
        return [leaf for leaf in self.leaves if is_array(leaf)]

    def digest(self) -> bytes:
        """Returns a digest of the plain parts and of the arrays' contents."""
        digest = hashlib.sha256(self.pickled)
        for leaf in self.arrays:
            digest.update(f"{leaf.dtype}{leaf.shape}".encode())
            # The bytes of an array of objects are only addresses.
            digest.update(show(leaf).encode() if leaf.dtype.hasobject else leaf.tobytes())
        return digest.digest()


def _pack(value: object, packer_class: type[_Packer] = _Packer) -> _Packed:
    file = io.BytesIO()
    packer = packer_class(file)
    try:
        packer.dump(value)
    except (RecursionError, ValueError, pickle.PicklingError):
        # The value is too deep, or holds a closed stream. The whole of it then counts as one leaf.
        return _Packed(pickle.dumps(_FirstLeaf()), [value])
    return _Packed(file.getvalue(), packer.leaves)


def state(value: object) -> bytes:
    """Returns a digest that changes when any plain part of the value does."""
    return _pack(value).digest()


def deep_state(value: object) -> bytes:
    """Returns a digest as `state` does, which also changes when an attribute of an ordinary object does."""
    return _pack(value, _DeepPacker).digest()


def fingerprint(value: object) -> str:
    """Returns a short text that identifies an input, for provenance and not for security.

    Objects that are not plain data count by their `repr`.
    """
    packed = _pack(value)
    reprs = "".join(show(leaf) for leaf in packed.leaves[:_FINGERPRINTED_LEAVES] if not is_array(leaf))
    digest = hashlib.sha256(packed.digest() + reprs.encode())
    return "sha256:" + digest.hexdigest()[:_FINGERPRINT_DIGITS]


def fresh_copy(value: Any) -> Any:
    """Returns a copy of every plain part. Other objects, and read-only arrays, are shared with the original."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind in (list, set, dict):
        # A flat container is the usual case, and a shallow copy of it is much quicker than a pickle.
        items = value.values() if kind is dict else value
        if _ATOMS.issuperset(map(type, items)):
            return copy.copy(value)

    packed = _pack(value)
    unpacker = _Unpacker(io.BytesIO(packed.pickled))
    unpacker.leaves = []
    for leaf in packed.leaves:
        can_change = is_array(leaf) and leaf.flags.writeable
        # The order "K" keeps an array's layout in memory, on which the time of a call may depend.
        unpacker.leaves.append(leaf.copy(order="K") if can_change else leaf)
    return unpacker.load()


def shared_objects(value: object) -> list[Any]:
    """Returns the objects, other than arrays, that `fresh_copy` would share with the original."""
    return [leaf for leaf in _pack(value).leaves if not is_array(leaf)]


def deep_copy(value: Any) -> Any:
    """Returns a copy of the ordinary objects too. If they cannot be copied, it does as `fresh_copy` does."""
    try:
        if shared_objects(value):
            return copy.deepcopy(value)
        return fresh_copy(value)
    except Exception:  # `deepcopy` runs the user's code, which may raise anything.
        return fresh_copy(value)


def size_in_bytes(value: object) -> int:
    """Estimates how much memory a fresh copy of the value takes."""
    packed = _pack(value)
    array_bytes: int = sum(leaf.nbytes for leaf in packed.arrays)
    return _MEMORY_PER_PICKLED_BYTE * len(packed.pickled) + array_bytes
