"""The metric `import`: how long a fresh process takes to import a module that the project's users import.

The modules that the patch may affect are imported once on each tree. If the time or the number of loaded modules has
moved, more pairs confirm it, and a last pair is traced by line, which names the line that holds the rise.

A *lead* is a cost that a first reading shows to differ between the trees, and that has yet to be confirmed.

The *account* tells the user what was measured for each changed function (see `../account.py`).
"""

import functools
import itertools
import re
import sys
from collections import defaultdict

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.confirming import Sample, may_block
from pytest_maremark.costs.ids import path_in
from pytest_maremark.costs.importing import PARENT_FIRST, PATCH_FIRST, Importer, ImportPair, Place
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line, has_moved
from pytest_maremark.costs.sides import PARENT, PATCH
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing


class Imports(SearchedMetric):
    """Finds the project's modules whose import has become slower or quicker."""

    name = "import"
    limits = thresholds.IMPORT

    def search_and_report(self, search: Search, limits: Limits) -> None:
        for lead in self._find_leads(search, limits):
            line = search.follow(self, lead)
            if line:
                search.report(self, line)

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.judge_times(line)

    def _find_leads(self, search: Search, limits: Limits) -> list[Lead]:
        """Takes a first reading of each module's import, and notes in the account what was done."""
        account = search.account
        run_at_import = search.changed.functions & search.importer.ran_at_import
        account.note_done(search.changed.functions - run_at_import, self.name, "it does not run at import")
        modules = _modules_that_users_import(search) if search.changed.affects_imports else []
        leads = []
        for module in modules[: thresholds.MOST_IMPORTS]:
            if search.cap.is_reached:
                account.note_gap(run_at_import, search.cap.reason, self.name)
                continue
            reading = search.importer.pair(module)
            if reading:
                account.note_done(run_at_import, self.name, f"the import of {module} was compared")
                if _differs(reading):
                    leads.append(_lead(search, module, reading, limits))
            elif refusal := search.importer.refusals.get(module):
                account.note_gap(run_at_import, f"its import needs {refusal.in_words}", self.name)
        account.note_gap(run_at_import, "its package cannot be imported alone on both trees", self.name)
        return leads


def _differs(reading: ImportPair) -> bool:
    parent, patch = reading
    has_other_modules = has_moved(thresholds.MORE_MODULES, parent.module_count, patch.module_count)
    return has_other_modules or has_moved(thresholds.SLOWER_IMPORT, parent.microseconds, patch.microseconds)


def _modules_that_users_import(search: Search) -> list[str]:
    """Returns the modules that users import and the patch may affect, the likeliest first.

    Users import a top-level package. One that imports nothing is only a folder, and they import its public modules.
    """
    importer = search.importer
    changed = search.changed
    edited_paths = {path_in(change) for change in (*changed.statements.values(), *changed.ids)}
    edited_modules = [module for module, path in importer.modules.items() if path in edited_paths]
    top_modules = sorted(module for module in importer.modules if _package_of(module) not in importer.modules)

    affected = []
    for top in top_modules:
        edited_inside = [module for module in edited_modules if module == top or _lies_in(module, top)]
        if edited_inside and _is_only_a_folder(importer, top):
            affected += _affected_public_modules(importer, top, edited_inside)
        elif edited_inside:
            affected.append(top)

    # Any other top-level module may load a changed dependency or file of data, or import an edited package.
    changes_a_file_or_dependency = any("::" not in cause.function for cause in changed.others)
    edited_top_names = {_top_of(module) for module in edited_modules}
    for top in top_modules:
        if top in affected or top in edited_modules or not _is_public(top):
            continue
        if changes_a_file_or_dependency or _imports_one_of(importer, top, edited_top_names):
            affected.append(top)
    return affected


def _top_of(module: str) -> str:
    return module.partition(".")[0]


def _package_of(module: str) -> str:
    """Returns the package that directly holds this module, or an empty string if there is none."""
    return module.rpartition(".")[0]


def _lies_in(module: str, package: str) -> bool:
    return module.startswith(f"{package}.")


def _is_public(module: str) -> bool:
    return not any(part.startswith("_") for part in module.split("."))


def _is_only_a_folder(importer: Importer, package: str) -> bool:
    """Returns whether this is a package whose `__init__.py` imports nothing on the parent."""
    path = importer.modules[package]
    imports_something = any(re.match(r"\s*(from|import)\s", line) for line in importer.source_lines(PARENT, path))
    return path.endswith("__init__.py") and not imports_something


def _affected_public_modules(importer: Importer, package: str, edited_modules: list[str]) -> list[str]:
    """Returns the package's public modules that are edited, and then those that import an edited private module."""
    affected = [module for module in sorted(edited_modules) if _is_public(module)]
    private_names = {module.rpartition(".")[2] for module in edited_modules if not _is_public(module)}
    if not private_names:
        return affected
    for module in sorted(importer.modules):
        is_a_candidate = _lies_in(module, package) and _is_public(module) and module not in affected
        if is_a_candidate and _imports_one_of(importer, module, private_names):
            affected.append(module)
    return affected


def _imports_one_of(importer: Importer, module: str, names: set[str]) -> bool:
    """Returns whether one of these words stands in a line with an import, in the patch's version of the module."""
    for line in importer.source_lines(PATCH, importer.modules[module]):
        if "import " in line and not names.isdisjoint(re.findall(r"\w+", line)):
            return True
    return False


def _lead(search: Search, module: str, reading: ImportPair, limits: Limits) -> Lead:
    orders = itertools.cycle([PARENT_FIRST, PATCH_FIRST])

    def take(count: int) -> list[Sample]:
        pairs = [search.importer.pair(module, order=next(orders)) for _ in range(count)]
        return [Sample(pair.parent.microseconds, pair.patch.microseconds) for pair in pairs if pair]

    # An application's inner module is loaded with the rest, which has mostly loaded the same libraries already.
    is_an_inner_module = _package_of(_package_of(module)) in search.importer.modules
    if is_an_inner_module:
        limits = limits.only_listing("an inner module is mostly loaded with the rest of its package")
    before = reading.parent.microseconds
    after = reading.patch.microseconds
    return Lead(
        line=first_line(Imports.name, module, before, after, limits, unit="µs"),
        take=take,
        is_timed=True,
        may_block=may_block(limits, before, after),
        complete=functools.partial(_with_its_cause, search),
    )


def _with_its_cause(search: Search, line: Weighing) -> Weighing:
    """Traces a slower import by line, and names the line of source that holds the rise in place of any other cause."""
    line = structs.replace(line, causes=[])
    if judging.added_in(line) <= 0:
        return line
    traced = search.importer.pair(line.check, by_line=True)
    if not traced:
        return line
    place = _place_of_the_rise(search, traced)
    if place is None:
        return line
    path, line_number = place
    cause = Cause(function=search.changed.statements.get(place, path), line=line_number)
    evidence = f"{path}:{line_number} {_what_is_new_at(search, traced, place)}"
    return structs.replace(line, causes=[cause], evidence=[evidence])


def _place_of_the_rise(search: Search, traced: ImportPair) -> Place | None:
    """Returns the innermost of the lines that hold the rise, which is the quickest. A changed line is preferred."""
    rises = _rises_by_line(search.importer, traced)
    largest = max(rises.values(), default=0)
    if largest <= 0:
        return None
    holders = [place for place, rise in rises.items() if rise >= thresholds.NEARLY_THE_LARGEST_SHARE * largest]
    changed_holders = [place for place in holders if place in search.changed.statements]
    return min(changed_holders or holders, key=lambda place: traced.patch.lines[place].microseconds)


def _rises_by_line(importer: Importer, traced: ImportPair) -> dict[Place, float]:
    """Returns the microseconds that each of the patch's lines has gained. Lines are matched by their text."""

    def path_and_text(side: int, place: Place) -> tuple[str, str]:
        path, line_number = place
        text = "".join(importer.source_lines(side, path)[line_number - 1 : line_number])
        return path, text.strip()

    parent_times: dict[tuple[str, str], float] = defaultdict(float)
    for place, cost in traced.parent.lines.items():
        parent_times[path_and_text(PARENT, place)] += cost.microseconds
    rises = {}
    for place, cost in traced.patch.lines.items():
        rises[place] = cost.microseconds - parent_times[path_and_text(PATCH, place)]
    return rises


def _what_is_new_at(search: Search, traced: ImportPair, place: Place) -> str:
    """Returns the words that tell which modules this line loads, of those that the parent does not load at all."""
    parent_modules = set()
    for cost in traced.parent.lines.values():
        parent_modules.update(cost.loaded_modules)
    outermost_first = reversed(traced.patch.lines[place].loaded_modules)  # The outermost is finished last.
    new_modules = [module for module in outermost_first if module not in parent_modules]
    named_modules = _worth_naming(new_modules, parent_modules)[: thresholds.MOST_NAMED_MODULES]
    search.public.add(*named_modules)  # A library's modules are no test's data.
    if not new_modules:
        return "now takes longer"
    words = f"now imports {', '.join(named_modules)}"
    if len(new_modules) > 1:
        words += f"; {len(new_modules):,} modules are new"
    return words


def _worth_naming(new_modules: list[str], parent_modules: set[str]) -> list[str]:
    """Returns the module that the line names, which comes first, and then the public libraries that came with it."""
    if not new_modules:
        return []
    named_by_the_line, *brought_along = new_modules
    parent_tops = {_top_of(module) for module in parent_modules}
    modules = [named_by_the_line]
    for module in brought_along:
        top = _top_of(module)
        package = _package_of(module)
        is_outermost = (not package or top in parent_tops) and package not in new_modules
        is_a_library = not module.startswith("_") and top not in sys.stdlib_module_names
        if is_outermost and is_a_library and not _lies_in(named_by_the_line, module):
            modules.append(module)
    return modules
