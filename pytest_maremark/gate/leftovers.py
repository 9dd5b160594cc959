"""The stage that looks for a file, such as a cache, that the patch's code left where the parent's side finds it.

The parent would then fail as the patch does, or run as slowly.
"""

import os
from pathlib import Path

from msgspec import structs

from ..reach.tracing import Trace
from ..record import events
from ..record.text import clip
from ..workers.messages import Finished, RunItem
from .first_pass import FirstPass
from .trees import Side, Trees


def note_leftovers(trees: Trees, patch: Side, first: FirstPass) -> None:
    traces = (*first.traces.values(), *first.selection.graph.traces.values())
    made = trees.request.made_at_start.union(*(trace.made for trace in traces))
    own_folders = trees.launcher.folder.resolve(), trees.request.source.repository
    left = {path for path in made if os.path.exists(path) and not any(map(Path(path).is_relative_to, own_folders))}
    if not (left and trees.changes_code):
        return
    failed = {line.id for line in patch.recording.record.lines.all(events.Test) if line.status == "fail"}
    items = [item for ran in first.order.values() for item in ran if item.kind == "benchmark" or item.id in failed]
    ran = {name for reach in first.reaches.values() for name in reach.ran}
    is_unchecked = any(
        one.kind == "function" and not one.in_spec and one.id not in ran for one in first.selection.changes()
    )
    at_import = set[str]().union(*(trace.found for trace in first.selection.graph.traces.values()))

    def finished(item: RunItem, answer: Finished, process: int) -> None:
        at_import.update(*(trace.found for trace in answer.statements.values()))
        trace, before = answer.trace or Trace(), first.reaches[item.check]
        again = first.selection.reach_of(item.check, item.kind, trace)
        # A benchmark may well keep its input in a cache, as long as no change is hidden behind that.
        hides_a_change = is_unchecked or set(before.ran) - set(again.ran)
        if (found := left & (trace.found | at_import)) and (item.kind == "test" or hides_a_change):
            path = min(found).replace(f"{Path.home().resolve()}{os.sep}", f"~{os.sep}")
            patch.emit(events.Leftover(check=item.check, path=clip(path)))

    trees.run_each(
        trees.tracing_assignment, [structs.replace(one, traced=True, probes=None) for one in items], finished
    )
