"""Says why a run has nothing to time."""

from collections.abc import Mapping, Sequence

from .units import count

# The most files that are named for one cause, so that the note stays short.
_MAX_NAMED_FILES = 5


def why_nothing_is_timed(
    collected: int, benchmarks: int, deselected: int, filters: Sequence[str], left_out: Mapping[str, Sequence[str]]
) -> str:
    """Returns a note for a run in which no benchmark was selected. It is empty for a project that has none.

    The three numbers count pytest's items, and `filters` are the user's options that deselect some. `left_out` gives,
    by cause, the files that use a benchmark fixture but were not collected.
    """
    if not benchmarks and not any(left_out.values()):
        return ""
    items = count(collected, "item was", "items were")
    parts = [f"no benchmark was timed: {items} collected, {benchmarks or 'none'} of them benchmarks"]
    if deselected > 0 and (filters or benchmarks):
        deselected_by = ", ".join(filters) or "a hook or a plugin"
        parts.append(f"{deselected:,} were deselected by {deselected_by}")
    for cause, paths in left_out.items():
        if paths:
            files = ", ".join(paths[:_MAX_NAMED_FILES])
            parts.append(f"these use a benchmark fixture but {cause}, so name them: {files}")
    return "; ".join(parts)
