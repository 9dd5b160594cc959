"""A digest of all the code that a benchmark can run, by which two separate records know that it is the same."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from ..record.text import digest
from .names import ANYTHING, EVERY_NAME, THE_IMPORT, Names, Symbol
from .units import Unit

_LEAVES_THE_PROCESS = re.compile(r"(subprocess|multiprocessing|runpy|concurrent|os\.(system|fork|exec|spawn|popen)).*")


class Digests:
    def __init__(self, names: Names, imported: Iterable[str], surroundings: str) -> None:
        """`surroundings` is a digest of the files that are not modules."""
        self.names, self.surroundings = names, surroundings
        self._units = [unit for path in names.with_imports(imported) for unit in names.units(path)]
        self._binders: dict[Symbol, list[Unit]] = defaultdict(list)
        self._members: dict[Unit, list[Unit]] = defaultdict(list)
        for unit in self._units:
            keys = {Symbol(module, name) for name in unit.binds for module in ("", "" if unit.owner else unit.path)}
            for symbol in (*keys, Symbol(unit.path, EVERY_NAME), Symbol(unit.path, THE_IMPORT)):
                self._binders[symbol].append(unit)
            if unit.owner:
                self._members[unit.owner].append(unit)
        self.of = functools.cache(self._of)

    @functools.cached_property
    def _bearing_on_all(self) -> set[Unit]:
        def has_effects(unit: Unit) -> bool:
            uses = self.names.at_import(unit)
            is_hook = unit.name.startswith("pytest_")
            return is_hook or not unit.only_binds or uses.impure or bool(uses.called) or unit.has_own_decorator

        return self._closure(filter(has_effects, self._units), set())

    def _closure(self, start: Iterable[Unit], known: set[Unit]) -> set[Unit]:
        found, symbols = set(known), set[Symbol]()
        for unit in (pending := list(start)):
            if unit not in found:
                found.add(unit)
                new = (self.names.at_import(unit).symbols | self.names.in_body(unit).symbols) - symbols
                symbols |= new
                pending += self._members.get(unit, ())
                pending += (binder for symbol in new for binder in self._binders.get(symbol, ()))
        return found

    def _of(self, roots: tuple[tuple[str, str], ...]) -> str:
        """`roots` are the file and top-level name of the test and of each fixture. Empty where nothing can be said."""
        start = [unit for path, name in roots for unit in self._binders.get(Symbol(path, name), ())]
        units = self._closure(start, self._bearing_on_all)
        uses = [one for unit in units for one in (self.names.at_import(unit), self.names.in_body(unit))]
        libraries = {library for one in uses for library in one.libraries}
        symbols = {symbol for one in uses for symbol in one.symbols}
        by_computed_name = ANYTHING in symbols or any(one.startswith(("importlib", "pkgutil")) for one in libraries)
        if not start or by_computed_name or any(map(_LEAVES_THE_PROCESS.fullmatch, libraries)):
            return ""
        reads_text = any(one.reads_text for one in uses)
        texts = [(unit.id, *unit.texts[: None if reads_text else 2]) for unit in self._units if unit in units]
        in_order = sorted((one for one in texts if any(one[1:])), key=lambda one: one[0].partition("::")[0])
        return digest([self.surroundings, ascii(in_order)])
