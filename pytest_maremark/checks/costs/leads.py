"""Which tests with effects may be run more than once on each tree: those whose first runs show a rise.

A false lead repeats real effects, such as a message, so the bar is far above what noise can do to one pair of runs.
"""

from ...costs.screening import Screened
from ...record.events import Rise
from ...weighing.runs import Pair

_MORE_CALLS = Rise(2, 10)
_MORE_WORK = Rise(3, 3_000)
"""In microseconds, where the processor was busy for that long. This machine's own speed varies by about 2 times."""
_MORE_WAITING = Rise(3, 100_000)
"""In microseconds. A server on a busy machine can be tens of milliseconds late."""


def is_a_lead(pair: Pair) -> bool:
    before: Screened = pair.parent.reading
    after: Screened = pair.patch.reading
    if after.counts.total.total() > before.counts.total.total():
        return True
    if any(_MORE_CALLS.lies_between(count, after.calls.get(name, 0)) for name, count in before.calls.items()):
        return True
    functions = {function for _, function in before.times.spans}
    times = [(before.times.body, after.times.body)]
    times += [(before.times.of(function), after.times.of(function)) for function in functions]
    added_work = after.processor_microseconds - before.processor_microseconds
    for old, new in times:
        is_work = added_work > (new - old) / 2
        if (_MORE_WORK if is_work else _MORE_WAITING).lies_between(old, new):
            return True
    return False
