"""The data of any one value, without its form, and without using it up."""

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
from typing import Any, NamedTuple, cast

from pytest_maremark.effects import entering
from pytest_maremark.record.events import LAZY
from pytest_maremark.record.text import show, without_addresses
from pytest_maremark.session.codes import file_of

from .plain_data import is_array, is_sparse

MAX_ITEMS = 10_000_000
"""Read from a container that may make its items as they are asked for."""
_MAX_FILES = 1000
_OWN_FOLDER = re.compile(r"[/\\]pytest-of-[^/\\]+[/\\]pytest-\d+([/\\]popen-gw\d+)?")
_PLAIN = (list, tuple, dict, set, frozenset, collections.deque)
_MACHINERY = {
    *("_pytest", "pytest", "pytest_maremark", "hypothesis", "unittest", "logging"),
    *("asyncio", "concurrent", "multiprocessing", "threading", "_thread", "socket"),
}


class Text(NamedTuple):
    text: str
    content: bytes | None = None
    """What is compared, where the text is only a part of it."""
    size: int = 1


class Float(NamedTuple):
    value: float
    width: int = 8


class Items(NamedTuple):
    values: Any
    kind: str = ""


class Keyed(NamedTuple):
    values: dict[str, object]
    kind: str = ""
    order: str | None = None
    """Where the class itself says that it matters."""


class Attributes(NamedTuple):
    values: dict[str, object]
    kind: str
    label: str


Data = Text | Float | Items | Keyed | Attributes


@dataclass
class Reader:
    tree: str
    """Its path differs between the sides, and is no part of any value."""
    is_result: bool = False
    """An input's class is the code under test, and may change freely. A result's class is part of the answer."""
    runs_code: bool = True
    """Whether a class's own `__iter__` or `__repr__` may be called."""
    is_test_code: Callable[[str], bool] | None = None
    """By file. A class from any other file of the project is under test. Without it, all classes are read alike."""

    def is_under_test(self, kind: type) -> bool:
        return self.is_test_code is not None and self._is_the_projects(kind) and not self.is_test_code(_file_of(kind))

    def steady(self, text: str) -> str:
        text = entering.without_temporary_folders(text.replace(self.tree, "<tree>"))
        return _OWN_FOLDER.sub("/pytest", without_addresses(text))

    def read(self, value: Any) -> Data:
        try:
            return self._atom(value) or self._container(value) or self._object(value)
        except Exception:  # users' own methods
            return Text("something that cannot be read")

    def kind_of_all(self, values: Any) -> tuple[type | None, int]:
        """`int`, `float` or `str` if every item is one, and the bytes of a float."""
        if is_array(values):
            return {"i": int, "u": int, "b": int, "f": float}.get(values.dtype.kind), values.dtype.itemsize
        kinds = set(map(type, values))
        for kind in (int, float, str):
            if all(one is kind or (one.__module__ == "numpy" and issubclass(one, _ABSTRACT[kind])) for one in kinds):
                return kind, min(getattr(values[0], "itemsize", 8), 8)
        return None, 0

    def _atom(self, value: Any) -> Data | None:
        kind = type(value)
        if value is None or kind is bool:
            return Text(repr(value))
        if issubclass(kind, enum.Enum):
            return Text(str(value.name or value.value))
        if issubclass(kind, int):
            return Text(show(int(value)), hex(value).encode())
        if issubclass(kind, float):
            return Float(float(value))
        if issubclass(kind, complex):
            return Items([value.real, value.imag])
        if issubclass(kind, str | os.PathLike):
            return self._text_or_file(os.fsdecode(value))
        if issubclass(kind, bytes | bytearray | memoryview):
            return Text(repr(bytes(value[:80])), bytes(value), len(value))
        if kind.__module__ == "numpy" and getattr(value, "ndim", None) == 0:
            if value.dtype.kind == "f":
                return Float(float(value), value.itemsize)
            return Items([value.real, value.imag]) if value.dtype.kind == "c" else self.read(value.item())
        if issubclass(kind, io.BytesIO | io.StringIO):
            return self.read(value.getvalue())
        if issubclass(kind, io.IOBase):
            return self._text_or_file(value.name) if isinstance(value.name, str) else Text("a file")
        if issubclass(kind, type | types.ModuleType) or inspect.isroutine(value):
            return Text(getattr(value, "__name__", "code") if self.is_result and kind is type else "code")
        if kind.__module__.partition(".")[0] in _MACHINERY:
            return Text("machinery")
        return Text(LAZY) if issubclass(kind, Iterator | AsyncIterator | Awaitable) else None

    def _text_or_file(self, text: str) -> Text:
        """A path stands for what is in it."""
        steady = self.steady(text)
        digest, size = hashlib.sha256(steady.encode(errors="surrogatepass")), len(steady)
        is_own_code = self.is_result and text.endswith(".py")
        if len(text) < 1000 and re.search(r"\w[./\\]\w", text) and not is_own_code:
            with contextlib.suppress(OSError, ValueError):
                for file in itertools.islice(self._files(text), _MAX_FILES):
                    with open(file, "rb") as content:
                        digest.update(hashlib.file_digest(content, "sha256").digest())
                        size += content.tell()
        held = f", which holds {size - len(steady):,} bytes" if size > len(steady) else ""
        return Text(repr(steady[:80]) + held, digest.digest(), size)

    def _files(self, path: str) -> Iterator[str]:
        if os.path.isfile(path):
            yield path
        elif os.path.realpath(path).startswith(self.tree + os.sep):
            for folder, children, names in os.walk(path):
                children[:] = sorted(set(children) - {"__pycache__"})
                files = (os.path.join(folder, name) for name in sorted(names) if not name.endswith(".py"))
                yield from filter(os.path.isfile, files)

    def _container(self, value: Any) -> Data | None:
        kind = type(value)
        if is_array(value):
            return _array(value)
        is_plain = issubclass(kind, _PLAIN) or _is_standard(kind)
        if not is_plain and not self.runs_code:
            return None
        # A class of the project's own may do its work only when it is read.
        label = "" if is_plain or not self.is_result else f"{_name(kind)} of "
        if is_sparse(value):
            entries = value.tocoo(copy=True)
            entries.sum_duplicates()
            return Keyed({"places": entries.nonzero(), "shape": value.shape, "values": entries.data[entries.data != 0]})
        if hasattr(kind, "__array__") and "numpy" in sys.modules:
            if hasattr(kind, "columns") and hasattr(kind, "items"):
                return Keyed({_key(name): column for name, column in value.items()}, label)
            data = sys.modules["numpy"].asarray(value)
            has_index = hasattr(kind, "index") and hasattr(kind, "values")
            return Keyed({"index": value.index, "values": data}, label) if has_index else _array(data)
        if issubclass(kind, Mapping):
            items = ((self.steady(_key(key)), one) for key, one in itertools.islice(value.items(), MAX_ITEMS))
            values = dict(items)
            order = ", ".join(values) if issubclass(kind, collections.OrderedDict) else None
            return Keyed(dict(sorted(values.items(), key=lambda item: item[0])), label, order)
        if issubclass(kind, Set):
            return Items(sorted(itertools.islice(value, MAX_ITEMS), key=_key), f"{label}a set of ")
        if issubclass(kind, Sequence) or (issubclass(kind, Collection) and not attributes_of(value)):
            if kind in (list, tuple):
                return Items(value)
            return None if _has_no_bottom(value) else Items(list(itertools.islice(value, MAX_ITEMS)), label)
        return None

    def _is_the_projects(self, kind: type) -> bool:
        return not _is_standard(kind) and "-packages" not in _file_of(kind)

    def _is_a_tests_own(self, kind: type) -> bool:
        """All that such an object holds is an input, under whatever name."""
        is_the_tests = (self._is_the_projects(base) and not self.is_under_test(base) for base in kind.__mro__[:-1])
        return self.is_test_code is not None and all(is_the_tests)

    def _object(self, value: Any) -> Data:
        kind = type(value)
        attributes = attributes_of(value, public=not self._is_a_tests_own(kind))
        if isinstance(value, BaseException):
            attributes["args"] = value.args
        if self.runs_code and issubclass(kind, Sized) and (issubclass(kind, Iterable) or hasattr(kind, "keys")):
            has_keys = hasattr(kind, "keys") and hasattr(kind, "__getitem__") and self._is_the_projects(kind)
            if has_keys:
                attributes["items()"] = {key: value[key] for key in itertools.islice(value.keys(), MAX_ITEMS)}
            elif not _has_no_bottom(value):
                attributes["items()"] = list(itertools.islice(value, MAX_ITEMS))
        if self.is_result and not self._is_the_projects(kind):  # so the patch cannot change how it keeps its state
            if hasattr(kind, "hexdigest"):
                attributes["hexdigest()"] = value.hexdigest()
            elif any("__getstate__" in vars(base) for base in kind.__mro__[:-1]):
                attributes["state"] = value.__getstate__()
            elif hasattr(kind, "getroot"):
                attributes["getroot()"] = value.getroot()
        if (
            not attributes
            and any("__repr__" in vars(base) for base in kind.__mro__[:-1])
            and (self.runs_code or _is_standard(kind))
        ):
            text = self.steady(repr(value))
            return Text(text) if self.is_result or _is_standard(kind) else Attributes({"repr": text}, _name(kind), "")
        if not attributes and self.is_result:  # all that there is to go by
            attributes = attributes_of(value, public=False)
        return Attributes(attributes, _name(kind), _name(kind) if self.is_result else "")


_ABSTRACT: dict[type, Any] = {int: numbers.Integral, float: float, str: str}


def _has_no_bottom(value: Any) -> bool:
    """Its items are made anew as they are asked for, and are of its own kind again, as a `UserString`'s are."""
    for _ in range(16):
        first: Any = next(iter(value), None)
        if type(first) is not type(value) or first is next(iter(value), None):
            return False
        value = first
    return True


def _file_of(kind: type) -> str:
    return file_of(sys.modules.get(kind.__module__)) or ""


def _is_standard(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names


def _name(kind: type) -> str:
    return kind.__name__.lstrip("_")


def _array(value: Any) -> Data:
    if hasattr(value, "mask"):
        return Keyed({"data": value.filled(), "mask": sys.modules["numpy"].ma.getmaskarray(value)})
    value = sys.modules["numpy"].asarray(value)
    if value.dtype.names:
        return Keyed({name: value[name] for name in value.dtype.names})
    if value.dtype.kind == "c":
        return Keyed({"imag": value.imag, "real": value.real})
    if value.dtype.kind in "mM":
        value = value.astype("int64")
    flat = value.ravel() if value.dtype.kind in "iubf" else value.ravel().tolist()
    return Items(flat, f"shape {value.shape}, " if value.ndim > 1 else "")


def _key(value: object) -> str:
    if type(value) is tuple:
        return f"({', '.join(map(_key, value))})"
    if type(value) is frozenset:
        return f"{{{', '.join(sorted(map(_key, value)))}}}"
    if type(value).__module__ == "numpy" and hasattr(value, "item"):
        value = value.item()
    return repr(value) if type(value) in (str, bytes) else f"{value:.9g}" if type(value) is float else show(value)


def private_sizes(value: object) -> Iterator[tuple[str, int]]:
    """Of the plain containers in its private attributes, which can be told without running or walking anything."""
    for name, held in attributes_of(value, public=False).items():
        if name.startswith("_") and (type(held) in (*_PLAIN, str, bytes, bytearray) or is_array(held)):
            yield name, int(getattr(held, "size", 0)) if is_array(held) else len(cast("Sized", held))


def attributes_of(value: object, *, public: bool = True) -> dict[str, object]:
    """No property is called. `_size` counts as public where the class has a `size`."""
    kind = type(value)
    stored = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        stored[name] = member.__get__(value)
    found = {}
    for name in sorted(map(str, stored)):
        if not public or not name.startswith("_"):
            found[name] = stored[name]
        elif isinstance(getattr(kind, name[1:], None), property) and stored[name] is not None:
            found[name[1:]] = stored[name]
    return found
