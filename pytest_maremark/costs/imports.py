"""The metric `import`: how long a fresh process takes to import one of the project's top-level packages or modules."""

import re
import sys
from collections import defaultdict

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from . import judging
from .search import Asking, Limits, SearchedMetric, Survey, has_moved

_PAIRS, _PAIRS_OF_A_GROSS_RISE = 9, 5
_SHARE_OF_THE_BUDGET = 0.25
_MOST_NAMED_MODULES = 6
Lines = dict[tuple[str, int], tuple[float, list[str]]]
"""By path and line, the microseconds that it took and the modules that it loaded."""


class Imports(SearchedMetric):
    name = "import"
    limits = Limits(Rise(1.1, 5_000), Rise(1.5, 20_000))

    def search(self, survey: Survey) -> Asking[None]:
        limits = survey.limits_of(self.name, self.limits)
        if not (survey.changed.bears_on_imports and any(limits)):
            return
        edited = {name.partition("::")[0] for name in (*survey.changed.statements.values(), *survey.changed.targets)}
        stop_at = survey.seconds_left() - _SHARE_OF_THE_BUDGET * survey.seconds

        def is_edited(module: str) -> bool:
            return any(path.startswith(survey.modules[module].removesuffix("__init__.py")) for path in edited)

        def package_of(module: str) -> str | None:
            return next((name for name in survey.modules if module.startswith(f"{name}.")), None)

        in_statements = {name.partition("::")[0] for name in survey.changed.statements.values()}
        modules = [name for name, path in survey.modules.items() if not package_of(name) or path in in_statements]
        for number, module in enumerate(sorted(modules, key=lambda name: (not is_edited(name), name.count("."), name))):
            # A package that imports nothing is only a folder, and its modules are what users import.
            lines = survey.processes.source(0, survey.modules[package]) if (package := package_of(module)) else []
            is_inside = any(re.match(r"\s*(from|import)\s", line) for line in lines)
            if not number or survey.seconds_left() > max(0, stop_at):
                self._weigh(survey, module, limits._replace(blocks_from=None) if is_inside else limits)
        yield from ()

    def _weigh(self, survey: Survey, module: str, limits: Limits) -> None:
        def pair(purpose: str = "time", first: int = 0) -> list[tuple[float, Lines]]:
            sides = {side: survey.processes.import_alone(side, module, purpose) for side in (first, 1 - first)}
            return [sides[0], sides[1]] if all(sides.values()) else []

        looks = []
        for purpose in ("compile", "time", "time"):
            if not (look := pair(purpose)):
                return
            looks.append([time for time, _ in look])
            before, after = map(min, zip(*looks, strict=True))
            if purpose == "time" and not has_moved(limits, before, 1.05 * after):
                return
        blocks = limits.blocks_from and Rise((1 + limits.blocks_from.ratio) / 2).lies_between(before, after)
        samples = []
        for number in range(_PAIRS_OF_A_GROSS_RISE if after > 3 * before else _PAIRS):
            if (blocks or survey.seconds_left() > survey.seconds / 4) and (look := pair(first=number % 2)):
                samples.append([time for time, _ in look])
                # Noise only adds time, so it was noise if the quickest imports so far are alike.
                if not has_moved(limits, *map(min, zip(*looks, *samples, strict=True))):
                    return
        if len(samples) < _PAIRS_OF_A_GROSS_RISE or not (accounts := pair("lines")):
            return
        parent, patch = map(list, zip(*samples, strict=True))
        causes, evidence = _blame(survey, accounts[0][1], accounts[1][1]) if after > before else ([], [])
        line = {"check": module, "metric": self.name, "unit": "µs", "parent": parent, "patch": patch}
        survey.report(Weighing(**line, causes=causes, evidence=evidence, **limits._asdict()))  # type: ignore[arg-type]

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.of_times(line)


def _blame(survey: Survey, before: Lines, after: Lines) -> tuple[list[Cause], list[str]]:
    """Lines are matched by their text. Of those that account for the rise, it names the innermost changed one."""

    def text_of(side: int, path: str, line: int) -> tuple[str, str]:
        return path, "".join(survey.processes.source(side, path)[line - 1 : line]).strip()

    old_times: dict[tuple[str, str], float] = defaultdict(float)
    for place, (time, _) in before.items():
        old_times[text_of(0, *place)] += time
    rises = {place: time - old_times[text_of(1, *place)] for place, (time, _) in after.items()}
    if not rises or (most := max(rises.values())) <= 0:
        return [], []
    statements = survey.changed.statements
    suspects = (place for place in rises if rises[place] >= most / 2)
    path, line = place = min(suspects, key=lambda place: (place not in statements, after[place][0]))
    known = {name for _, loaded in before.values() for name in loaded}
    new = [name for name in reversed(after[place][1]) if name not in known]  # the outermost is finished last
    old_tops = {name.partition(".")[0] for name in known}
    tops = (name for name in new if "." not in name or name.partition(".")[0] in old_tops)
    others = [
        name for name in tops if not name.startswith("_") and name.partition(".")[0] not in sys.stdlib_module_names
    ]
    shown = new[:1] + [
        name for name in others if not f"{new[0]}.".startswith(f"{name}.") and name.rpartition(".")[0] not in new
    ]
    survey.public.add(*shown)  # a library's modules are no test's data
    more = f"; {len(new):,} modules are new" if len(new) > 1 else ""
    what = f"now imports {', '.join(shown[:_MOST_NAMED_MODULES])}{more}" if new else "now takes longer"
    return [Cause(function=statements.get(place, path), line=line)], [f"{path}:{line} {what}"]
