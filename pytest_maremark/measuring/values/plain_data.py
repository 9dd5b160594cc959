"""Fingerprints and fresh copies of plain data: built-in containers and arrays, however nested."""

import array
import collections
import copy
import hashlib
import io
import pickle
import sys
import types
from typing import Any

from pytest_maremark.record.text import show

_PLAIN = {
    array.array,
    collections.Counter,
    collections.OrderedDict,
    collections.defaultdict,
    collections.deque,
    io.BytesIO,
    io.StringIO,
}
_ATOMS = {int, float, complex, bool, str, bytes, type(None)}


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def _leaf(index: int) -> None:
    """Its name stands in a pickle for an object that is kept aside."""


class _Packer(pickle.Pickler):
    """Pickle walks containers at C speed, with their cycles. Any other object is kept aside, by identity."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.leaves: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        if obj is _leaf or type(obj) in _PLAIN:
            return NotImplemented
        self.leaves.append(obj)
        return _leaf, (len(self.leaves) - 1,)


class _DeepPacker(_Packer):
    """Also walks the attributes of ordinary objects. Its output is only ever digested."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) not in _PLAIN and not isinstance(obj, type | types.FunctionType | types.ModuleType):
            items = list(obj.items() if isinstance(obj, dict) else obj) if isinstance(obj, list | dict | set) else None
            if (attributes := object.__getstate__(obj)) or items:
                return _leaf, (), [attributes, items]
        return super().reducer_override(obj)


class _Unpacker(pickle.Unpickler):
    leaves: list[Any]

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        return self.leaves.__getitem__


def _pack(value: object, kind: type[_Packer] = _Packer) -> tuple[bytes, list[Any]]:
    file = io.BytesIO()
    packer = kind(file)
    try:
        packer.dump(value)
    except (RecursionError, ValueError, pickle.PicklingError):  # too deep, or a closed stream: opaque
        return pickle.dumps(_Opaque()), [value]
    return file.getvalue(), packer.leaves


class _Opaque:
    def __reduce__(self) -> tuple[Any, ...]:
        return _leaf, (0,)


def state(value: object) -> bytes:
    """A digest that changes when any plain part of the value does."""
    return _digest(*_pack(value))


def deep_state(value: object) -> bytes:
    """As `state`, and also when an attribute of an ordinary object changes."""
    return _digest(*_pack(value, _DeepPacker))


def shared_objects(value: object) -> list[Any]:
    """The parts that `fresh_copy` does not copy."""
    return [leaf for leaf in _pack(value)[1] if not is_array(leaf)]


def deep_copy(value: Any) -> Any:
    """With ordinary objects too, where they can be copied."""
    try:
        return copy.deepcopy(value) if shared_objects(value) else fresh_copy(value)
    except Exception:
        return fresh_copy(value)


def _digest(packed: bytes, leaves: list[Any]) -> bytes:
    digest = hashlib.sha256(packed)
    for leaf in filter(is_array, leaves):
        digest.update(f"{leaf.dtype}{leaf.shape}".encode())
        digest.update(show(leaf).encode() if leaf.dtype.hasobject else leaf.tobytes())
    return digest.digest()


def fingerprint(value: object) -> str:
    """For provenance, not security. Objects that are not plain data count by their `repr`."""
    packed, leaves = _pack(value)
    others = "".join(show(leaf) for leaf in leaves[:100] if not is_array(leaf))
    return "sha256:" + hashlib.sha256(_digest(packed, leaves) + others.encode()).hexdigest()[:16]


def fresh_copy(value: Any) -> Any:
    """A copy of every plain part. Other objects are shared with the original."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind in (list, set, dict) and _ATOMS.issuperset(map(type, value.values() if kind is dict else value)):
        return copy.copy(value)
    packed, leaves = _pack(value)
    unpacker = _Unpacker(io.BytesIO(packed))
    unpacker.leaves = [leaf.copy(order="K") if is_array(leaf) and leaf.flags.writeable else leaf for leaf in leaves]
    return unpacker.load()


def size_in_bytes(value: object) -> int:
    packed, leaves = _pack(value)
    return 8 * len(packed) + sum(leaf.nbytes for leaf in filter(is_array, leaves))
