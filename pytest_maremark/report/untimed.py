"""Why a run has nothing to time."""

from collections.abc import Mapping, Sequence

from .units import count

NO_BENCHMARKS = "none of them benchmarks"


def why_nothing_is_timed(
    collected: int, benchmarks: int, deselected: int, filters: Sequence[str], left_out: Mapping[str, Sequence[str]]
) -> str:
    counted = count(collected, "item was", "items were")
    parts = [
        f"no benchmark was timed: {counted} collected, "
        f"{f'{benchmarks} of them benchmarks' if benchmarks else NO_BENCHMARKS}"
    ]
    if deselected > 0 and (filters or benchmarks):
        parts.append(f"{deselected:,} were deselected by {', '.join(filters) or 'a hook or a plugin'}")
    parts += [
        f"these use a benchmark fixture but {cause}, so name them: {', '.join(paths[:5])}"
        for cause, paths in left_out.items()
        if paths
    ]
    return "; ".join(parts)
