"""The data of any one value, without its form, and without using the value up.

`Reader.read` takes a value as an atom if it can, else as a container, and else as an object with attributes. What it
returns is one of the forms in `data_forms.py`. A tuple and a list thus read alike, and so do a list and an array.

A value is mostly told by `issubclass(type(value), ...)`, since `isinstance` would believe a proxy's `__class__`. NumPy
and its kin are never imported here: if a value is theirs, they are loaded already.

These forms make up an *outline*, which is a small summary that the parent and the patch can compare (see
`outlines.py`). A *flat run* is a sequence of only integers, only floats or only strings, which an outline takes in as a
whole.
"""

import collections
import contextlib
import enum
import hashlib
import inspect
import io
import itertools
import numbers
import os
import re
import sys
import types
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
    Sized,
)
from dataclasses import dataclass
from typing import Any

from pytest_maremark.effects import entering
from pytest_maremark.record.events import LAZY
from pytest_maremark.record.text import show, without_addresses
from pytest_maremark.session.codes import file_of

from .attributes import PLAIN_CONTAINERS, attributes_of
from .data_forms import Attributes, Data, Float, Items, Keyed, Text
from .plain_data import is_array, is_sparse

_MOST_ITEMS = 10_000_000
"""No more than this many items are read from a container, since it may make them as they are asked for."""
_MOST_FILES = 1000
"""No more than this many files of a folder are read, to bound the cost."""
_LONGEST_PATH = 1000
"""A text with this many characters or more is not tried as a path."""
_SHOWN_LENGTH = 80
"""This many characters or bytes of a value are kept for showing. All of it is compared."""
_BOTTOMLESS_DEPTH = 16
"""A container whose first item is a new one of its own kind, this many levels down, is taken never to end."""
_DOUBLE_BYTES = 8
"""The width of Python's float. Wider ones are read as such."""

_LIKE_A_PATH = re.compile(r"\w[./\\]\w")
_PYTEST_FOLDER = re.compile(r"[/\\]pytest-of-[^/\\]+[/\\]pytest-\d+([/\\]popen-gw\d+)?")
"""Matches the part of a `tmp_path` that differs from one run to the next."""
_MACHINERY = {
    # An object from these packages serves the test, and is no data.
    "_pytest",
    "pytest",
    "pytest_maremark",
    "hypothesis",
    "unittest",
    "logging",
    # One from these holds the state of its process, which never repeats.
    "asyncio",
    "concurrent",
    "multiprocessing",
    "threading",
    "_thread",
    "socket",
}
_KIND_BY_DTYPE: dict[str, type] = {"i": int, "u": int, "b": int, "f": float}
"""What the items of an array count as, by NumPy's letter for their kind."""
_BASE_OF_NUMPY_SCALARS: dict[type, Any] = {int: numbers.Integral, float: float, str: str}
"""For each kind of flat run, the class that a NumPy scalar must derive from to count as an item of it."""


@dataclass
class Reader:
    """Reads values for an outline, so that the same data reads the same on both sides."""

    tree: str
    """The path of this side's tree. It differs between the sides, and so is no part of any value."""
    is_result: bool = False
    """Whether the values are results. A result's class is part of the answer, but an input's may change freely."""
    runs_code: bool = True
    """Whether a class's own `__iter__` or `__repr__` may be called."""
    is_test_code: Callable[[str], bool] | None = None
    """Tells the test's code by its file. If this is None, no class is under test, and all are read alike."""

    def read(self, value: Any) -> Data:
        """Returns one level of a value's data. It raises no `Exception`, whatever the value's own methods do."""
        try:
            return self._read_atom(value) or self._read_container(value) or self._read_object(value)
        except Exception:
            return Text("something that cannot be read")

    def is_under_test(self, kind: type) -> bool:
        """Whether this class is the project's, and is defined outside the test's code."""
        if self.is_test_code is None or not _is_the_projects(kind):
            return False
        return not self.is_test_code(_file_of(kind))

    def steady(self, text: str) -> str:
        """Returns the text without what differs between processes: the tree, temporary folders and addresses."""
        text = text.replace(self.tree, "<tree>")
        text = entering.without_temporary_folders(text)
        text = without_addresses(text)
        return _PYTEST_FOLDER.sub("/pytest", text)

    def kind_of_all(self, values: Any) -> tuple[type | None, int]:
        """Returns `int`, `float` or `str` if every item is one, or else None. With it comes the width of a float."""
        if is_array(values):
            return _KIND_BY_DTYPE.get(values.dtype.kind), values.dtype.itemsize
        item_types = set(map(type, values))
        for kind in (int, float, str):
            if all(_counts_as(item_type, kind) for item_type in item_types):
                width = getattr(values[0], "itemsize", _DOUBLE_BYTES)
                return kind, min(width, _DOUBLE_BYTES)
        return None, 0

    def _read_atom(self, value: Any) -> Data | None:
        """Reads a number, a text, a file, or a thing that is not to be looked into. Returns None for any other."""
        kind = type(value)
        if value is None or kind is bool:
            return Text(repr(value))
        if issubclass(kind, enum.Enum):
            return Text(str(value.name or value.value))
        if issubclass(kind, int):
            # `show` cuts a long integer short, and Python refuses to write a very long one in decimal.
            return Text(show(int(value)), content=hex(value).encode())
        if issubclass(kind, float):
            return Float(float(value))
        if issubclass(kind, complex):
            return Items([value.real, value.imag])
        if issubclass(kind, str | os.PathLike):
            return self._read_text_or_path(os.fsdecode(value))
        if issubclass(kind, bytes | bytearray | memoryview):
            return Text(repr(bytes(value[:_SHOWN_LENGTH])), content=bytes(value), size=len(value))
        if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
            return self._read_numpy_scalar(value)

        if issubclass(kind, io.BytesIO | io.StringIO):
            return self.read(value.getvalue())
        if issubclass(kind, io.IOBase):
            return self._read_text_or_path(value.name) if isinstance(value.name, str) else Text("a file")

        if self.is_result and kind is type:
            return Text(getattr(value, "__name__", "code"))
        if issubclass(kind, type | types.ModuleType) or inspect.isroutine(value):
            return Text("code")
        if _package_of(kind) in _MACHINERY:
            return Text("machinery")
        if issubclass(kind, Iterator | AsyncIterator | Awaitable):  # To read it would use it up.
            return Text(LAZY)
        return None

    def _read_numpy_scalar(self, value: Any) -> Data:
        if value.dtype.kind == "f":
            return Float(float(value), width=value.itemsize)
        if value.dtype.kind == "c":
            return Items([value.real, value.imag])
        return self.read(value.item())

    def _read_text_or_path(self, text: str) -> Text:
        """Reads a text. If it is the path of a file, or of a folder in the tree, it stands for what is there too."""
        steady_text = self.steady(text)
        digest = hashlib.sha256(steady_text.encode(errors="surrogatepass"))
        file_bytes = 0
        # A result may name one of the project's modules, whose content differs between the sides.
        names_code = self.is_result and text.endswith(".py")
        may_be_a_path = len(text) < _LONGEST_PATH and _LIKE_A_PATH.search(text)
        if may_be_a_path and not names_code:
            with contextlib.suppress(OSError, ValueError):
                for path in itertools.islice(self._files_at(text), _MOST_FILES):
                    with open(path, "rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
                        file_bytes += file.tell()

        shown = repr(steady_text[:_SHOWN_LENGTH])
        if file_bytes > 0:
            shown += f", which holds {file_bytes:,} bytes"
        return Text(shown, content=digest.digest(), size=len(steady_text) + file_bytes)

    def _files_at(self, path: str) -> Iterator[str]:
        """Yields the path if it is a file. For a folder in the tree, it yields all files but code, in a fixed order."""
        if os.path.isfile(path):
            yield path
            return
        if not os.path.realpath(path).startswith(self.tree + os.sep):
            return
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(names):
                file = os.path.join(folder, name)
                if not name.endswith(".py") and os.path.isfile(file):
                    yield file

    def _read_container(self, value: Any) -> Data | None:
        """Reads an array, a table, a mapping, a set or a sequence. Returns None for any other value."""
        kind = type(value)
        if is_array(value):
            return _read_array(value)
        is_plain = issubclass(kind, PLAIN_CONTAINERS) or _is_standard(kind)
        if not is_plain and not self.runs_code:
            return None

        # A result's class is named unless it is plain. Any other class may put its work off until it is read, which is
        # after the timer has stopped, so it must not pass for a list or a dict with the same items.
        label = ""
        if self.is_result and not is_plain:
            label = f"{_name_of(kind)} of "

        if is_sparse(value):
            return _read_sparse_matrix(value)
        if hasattr(kind, "__array__") and "numpy" in sys.modules:
            return _read_array_like(value, label)
        if issubclass(kind, Mapping):
            return self._read_mapping(value, label)
        if issubclass(kind, Set):
            return Items(sorted(itertools.islice(value, _MOST_ITEMS), key=_key_text), f"{label}a set of ")
        if kind in (list, tuple):
            return Items(value)
        # Any other collection that has attributes is read as an object, so that those count too.
        has_only_items = issubclass(kind, Sequence) or (issubclass(kind, Collection) and not attributes_of(value))
        if has_only_items and not _is_bottomless(value):
            return Items(list(itertools.islice(value, _MOST_ITEMS)), label)
        return None

    def _read_mapping(self, mapping: Mapping[Any, Any], label: str) -> Keyed:
        values: dict[str, object] = {}
        for key, value in itertools.islice(mapping.items(), _MOST_ITEMS):
            values[self.steady(_key_text(key))] = value
        order = ", ".join(values) if issubclass(type(mapping), collections.OrderedDict) else None
        return Keyed({key: values[key] for key in sorted(values)}, label, order)

    def _read_object(self, value: Any) -> Data:
        """Reads an object by its public attributes and its items. One that has neither is read by what else it has."""
        kind = type(value)
        attributes = attributes_of(value, public=not self._belongs_to_the_test(kind))
        if isinstance(value, BaseException):
            attributes["args"] = value.args
        if self.runs_code:
            attributes |= _items_of_object(value)
        if self.is_result and not _is_the_projects(kind):
            attributes |= _state_of_library_object(value)

        if not attributes and _overrides(kind, "__repr__") and (self.runs_code or _is_standard(kind)):
            text = self.steady(repr(value))
            if self.is_result or _is_standard(kind):
                return Text(text)
            return Attributes({"repr": text}, _name_of(kind), label="")
        if not attributes and self.is_result:  # Its private attributes are all that there is to go by.
            attributes = attributes_of(value, public=False)
        label = _name_of(kind) if self.is_result else ""
        return Attributes(attributes, _name_of(kind), label)

    def _belongs_to_the_test(self, kind: type) -> bool:
        """Whether the test's code defines this class and all its bases. Its private attributes are then inputs too."""
        if self.is_test_code is None:
            return False
        return all(_is_the_projects(base) and not self.is_under_test(base) for base in _bases_but_object(kind))


def _read_array(array: Any) -> Data:
    """Reads a NumPy array as one flat run, or as several arrays by name."""
    numpy = sys.modules["numpy"]
    if hasattr(array, "mask"):
        return Keyed({"data": array.filled(), "mask": numpy.ma.getmaskarray(array)})
    array = numpy.asarray(array)
    if array.dtype.names:
        return Keyed({name: array[name] for name in array.dtype.names})
    if array.dtype.kind == "c":
        return Keyed({"imag": array.imag, "real": array.real})
    if array.dtype.kind in "mM":  # These are durations and dates.
        array = array.astype("int64")

    items = array.ravel()
    if array.dtype.kind not in _KIND_BY_DTYPE:
        items = items.tolist()
    shape = f"shape {array.shape}, " if array.ndim > 1 else ""
    return Items(items, shape)


def _read_array_like(value: Any, label: str) -> Data:
    """Reads what NumPy can convert: a data frame by its columns, a series with its index, and others as arrays."""
    kind = type(value)
    if hasattr(kind, "columns") and hasattr(kind, "items"):
        return Keyed({_key_text(name): column for name, column in value.items()}, label)
    array = sys.modules["numpy"].asarray(value)
    if hasattr(kind, "index") and hasattr(kind, "values"):
        return Keyed({"index": value.index, "values": array}, label)
    return _read_array(array)


def _read_sparse_matrix(matrix: Any) -> Keyed:
    """Reads the entries that are not zero, which are the same in any format."""
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    return Keyed({"places": entries.nonzero(), "shape": matrix.shape, "values": entries.data[entries.data != 0]})


def _items_of_object(value: Any) -> dict[str, object]:
    """Returns the items of an object that has a length and can be walked, as one more attribute."""
    kind = type(value)
    can_be_walked = issubclass(kind, Sized) and (issubclass(kind, Iterable) or hasattr(kind, "keys"))
    if not can_be_walked:
        return {}
    is_like_a_mapping = hasattr(kind, "keys") and hasattr(kind, "__getitem__")
    if is_like_a_mapping and _is_the_projects(kind):
        return {"items()": {key: value[key] for key in itertools.islice(value.keys(), _MOST_ITEMS)}}
    if _is_bottomless(value):
        return {}
    return {"items()": list(itertools.islice(value, _MOST_ITEMS))}


def _state_of_library_object(value: Any) -> dict[str, object]:
    """Returns the hidden state of a hash, of an object that can be pickled or of an XML tree, as one more attribute.

    That is fair to compare only for a library's class, since the patch cannot change how it keeps its state.
    """
    kind = type(value)
    if hasattr(kind, "hexdigest"):
        return {"hexdigest()": value.hexdigest()}
    if _overrides(kind, "__getstate__"):
        return {"state": value.__getstate__()}
    if hasattr(kind, "getroot"):
        return {"getroot()": value.getroot()}
    return {}


def _is_bottomless(container: Any) -> bool:
    """Whether its items are made anew as they are asked for, and are of its own kind again, as a `UserString`'s are."""
    for _ in range(_BOTTOMLESS_DEPTH):
        first_item: Any = next(iter(container), None)
        if type(first_item) is not type(container):
            return False
        is_stored = first_item is next(iter(container), None)
        if is_stored:
            return False
        container = first_item
    return True


def _key_text(key: Any) -> str:
    """Returns a text for a key or for a member of a set, which is the same in every process and within rounding."""
    if type(key) is tuple:
        return "(" + ", ".join(map(_key_text, key)) + ")"
    if type(key) is frozenset:
        return "{" + ", ".join(sorted(map(_key_text, key))) + "}"
    if type(key).__module__ == "numpy" and hasattr(key, "item"):
        key = key.item()
    if type(key) in (str, bytes):
        return repr(key)
    if type(key) is float:
        return f"{key:.9g}"
    return show(key)


def _counts_as(item_type: type, kind: type) -> bool:
    """Whether an item of this type can be part of a flat run of `int`, `float` or `str`."""
    if item_type is kind:
        return True
    return item_type.__module__ == "numpy" and issubclass(item_type, _BASE_OF_NUMPY_SCALARS[kind])


def _is_the_projects(kind: type) -> bool:
    """Whether the class comes neither from the standard library nor from an installed package."""
    return not _is_standard(kind) and "-packages" not in _file_of(kind)


def _is_standard(kind: type) -> bool:
    return _package_of(kind) in sys.stdlib_module_names


def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _file_of(kind: type) -> str:
    return file_of(sys.modules.get(kind.__module__)) or ""


def _name_of(kind: type) -> str:
    """Returns the name of a class, which reads the same whether or not the class is private."""
    return kind.__name__.lstrip("_")


def _bases_but_object(kind: type) -> tuple[type, ...]:
    """Returns the class itself and all its bases, except `object`."""
    return kind.__mro__[:-1]


def _overrides(kind: type, method: str) -> bool:
    """Whether the class has another version of this method than that of `object`."""
    return any(method in vars(base) for base in _bases_but_object(kind))
