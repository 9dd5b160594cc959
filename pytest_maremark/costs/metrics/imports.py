"""The metric `import`: how long a fresh process takes to import a module that the project's users import."""

import functools
import itertools
import re
import sys
from collections import defaultdict

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.confirming import Sample, may_block
from pytest_maremark.costs.importing import Importer, Lines
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, has_moved
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing

_MOST_NAMED_MODULES = 6


class Imports(SearchedMetric):
    name = "import"
    limits = thresholds.IMPORT

    def look(self, search: Search, limits: Limits) -> None:
        changed, importer, account = search.changed, search.importer, search.account
        at_import = changed.functions & importer.ran_at_import
        account.note_done(changed.functions - at_import, self.name, "it does not run at import")
        leads = []
        modules = _modules_that_users_import(search) if changed.bears_on_imports else []
        for module in modules[: thresholds.MOST_IMPORTS]:
            if search.cap.is_reached:
                account.note_gap(at_import, search.cap.reason, self.name)
            elif look := importer.pair(module):
                account.note_done(at_import, self.name, f"the import of {module} was compared")
                parent, patch = look
                has_other_modules = has_moved(thresholds.MORE_MODULES, parent.modules, patch.modules)
                if has_other_modules or has_moved(thresholds.SLOWER_IMPORT, parent.microseconds, patch.microseconds):
                    leads.append(_lead(search, module, parent.microseconds, patch.microseconds, limits))
            elif refusal := importer.refusals.get(module):
                account.note_gap(at_import, f"its import needs {refusal.in_words}", self.name)
        account.note_gap(at_import, "its package cannot be imported alone on both trees", self.name)
        for lead in leads:
            if line := search.follow(self, lead):
                search.report(self, line)

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.of_times(line)


def _modules_that_users_import(search: Search) -> list[str]:
    """Returns those that the patch may bear on, the likeliest first.

    Users import a top-level package. One that imports nothing is only a folder, and they import its public modules.
    """
    importer, changed = search.importer, search.changed
    edited = {name.partition("::")[0] for name in (*changed.statements.values(), *changed.ids)}
    edited_modules = [name for name, path in importer.modules.items() if path in edited]
    tops = [name for name in importer.modules if name.rpartition(".")[0] not in importer.modules]
    found = []
    for top in sorted(tops):
        inside = [name for name in edited_modules if f"{name}.".startswith(f"{top}.")]
        if inside and _is_only_a_folder(importer, top):
            found += _public_modules_with(importer, top, inside)
        elif inside:
            found.append(top)
    # A dependency, a file of data or another top-level module may be what any of them loads.
    others = [top for top in sorted(tops) if top not in found and _is_public(top) and top not in edited_modules]
    names = {name.partition(".")[0] for name in edited_modules}
    is_anywhere = any("::" not in cause.function for cause in changed.others)
    return found + [top for top in others if is_anywhere or _names_one_of(importer, top, names)]


def _is_only_a_folder(importer: Importer, package: str) -> bool:
    path = importer.modules[package]
    imports_something = any(re.match(r"\s*(from|import)\s", line) for line in importer.source(0, path))
    return path.endswith("__init__.py") and not imports_something


def _is_public(module: str) -> bool:
    return not any(part.startswith("_") for part in module.split("."))


def _public_modules_with(importer: Importer, top: str, edited: list[str]) -> list[str]:
    """Returns the edited ones that are public, and those that name one that is not."""
    private = {name.rpartition(".")[2] for name in edited if not _is_public(name)}
    public = [name for name in sorted(importer.modules) if name.startswith(f"{top}.") and _is_public(name)]
    users = [name for name in public if private and _names_one_of(importer, name, private)]
    return list(dict.fromkeys([*filter(_is_public, sorted(edited)), *users]))


def _names_one_of(importer: Importer, module: str, names: set[str]) -> bool:
    lines = [line for line in importer.source(1, importer.modules[module]) if "import " in line]
    return any(not names.isdisjoint(re.findall(r"\w+", line)) for line in lines)


def _lead(search: Search, module: str, before: float, after: float, limits: Limits) -> Lead:
    orders = itertools.cycle([[[0], [1]], [[1], [0]]])

    def take(count: int) -> list[Sample]:
        pairs = [search.importer.pair(module, order=next(orders)) for _ in range(count)]
        return [Sample(pair[0].microseconds, pair[1].microseconds) for pair in pairs if pair]

    line = first_line(Imports.name, module, before, after, limits, unit="µs")
    complete = functools.partial(_with_its_line, search)
    return Lead(line, take, is_timed=True, may_block=may_block(limits, before, after), complete=complete)


def _with_its_line(search: Search, line: Weighing) -> Weighing:
    """Lines are matched by their text. Of those that hold the rise, it names the innermost changed one."""
    line = structs.replace(line, causes=[])
    pair = search.importer.pair(line.check, by_line=True) if judging.added_in(line) > 0 else []
    if not pair:
        return line
    before, after = pair[0].lines, pair[1].lines
    rises = _rises_by_line(search.importer, before, after)
    largest = max(rises.values(), default=0)
    if largest <= 0:
        return line
    statements = search.changed.statements
    holders = [place for place in rises if rises[place] >= thresholds.NEARLY_THE_LARGEST_SHARE * largest]
    path, number = place = min(holders, key=lambda place: (place not in statements, after[place][0]))
    known = {name for _, loaded in before.values() for name in loaded}
    new = [name for name in reversed(after[place][1]) if name not in known]  # the outermost is finished last
    shown = _outermost_of(new, known)[:_MOST_NAMED_MODULES]
    search.public.add(*shown)  # a library's modules are no test's data
    more = f"; {len(new):,} modules are new" if len(new) > 1 else ""
    what = f"now imports {', '.join(shown)}{more}" if new else "now takes longer"
    cause = Cause(function=statements.get(place, path), line=number)
    return structs.replace(line, causes=[cause], evidence=[f"{path}:{number} {what}"])


def _rises_by_line(importer: Importer, before: Lines, after: Lines) -> dict[tuple[str, int], float]:
    def text_of(side: int, path: str, line: int) -> tuple[str, str]:
        return path, "".join(importer.source(side, path)[line - 1 : line]).strip()

    old_times: dict[tuple[str, str], float] = defaultdict(float)
    for place, (microseconds, _) in before.items():
        old_times[text_of(0, *place)] += microseconds
    return {place: microseconds - old_times[text_of(1, *place)] for place, (microseconds, _) in after.items()}


def _outermost_of(new: list[str], known: set[str]) -> list[str]:
    """Returns the module that the line names, and then the public libraries that came with it."""
    known_tops = {name.partition(".")[0] for name in known}
    shown = new[:1]
    for name in new[1:]:
        top, package = name.partition(".")[0], name.rpartition(".")[0]
        is_outermost = (not package or top in known_tops) and package not in new
        is_a_library = not name.startswith("_") and top not in sys.stdlib_module_names
        if is_outermost and is_a_library and not new[0].startswith(f"{name}."):
            shown.append(name)
    return shown
