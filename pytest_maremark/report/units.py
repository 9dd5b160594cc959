"""Numbers as people write them: few digits, in a unit that fits."""

import math
from collections import Counter
from collections.abc import Iterable

_TIME_UNITS = (("s", 1e6), ("ms", 1e3), ("µs", 1.0), ("ns", 1e-3))


def digits(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not 1e-9 < abs(value) < 1e15:
        return f"{value:.3g}"
    value = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def time_unit(microseconds: float) -> tuple[str, float]:
    return next((unit for unit in _TIME_UNITS if microseconds >= unit[1] * 0.9995), _TIME_UNITS[-1])


def duration(microseconds: float, like: float | None = None) -> str:
    """`like` chooses the unit, so that a column has one."""
    name, size = time_unit(microseconds if like is None else like)
    return f"{digits(microseconds / size)} {name}"


def quantity(value: float, unit: str) -> str:
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size * 0.9995:
            joined = unit.partition("/")[0] in ("B", "b", "FLOP", "flop", "Hz")
            return f"{digits(value / size)} {prefix}{unit}" if joined else f"{digits(value / size)}{prefix} {unit}"
    return f"{int(value) if value % 1 == 0 else digits(value)} {unit}"


def change(ratio: float, low: float | None, high: float | None) -> tuple[str, str]:
    """A ratio and its interval: as a signed percentage, or as a factor from two times on."""
    if 0.5 < ratio < 2:
        bounds = "" if low is None or high is None else f"[{(low - 1) * 100:+.1f}, {(high - 1) * 100:+.1f}]"
        return f"{ratio - 1:+.1%}", bounds
    word, power = ("slower", 1) if ratio > 1 else ("faster", -1)
    ends = sorted(max(end, 1e-300) ** power for end in (low, high) if end is not None)
    return (
        f"{digits(max(ratio, 1e-300) ** power)}x {word}",
        f"[{', '.join(map(digits, ends))}]" if ends else "",
    )


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def short_names(ids: Iterable[str]) -> dict[str, str]:
    """Node ids without their file, wherever that leaves them distinct."""
    tails = {name: name.partition("::")[2] or name for name in ids}
    uses = Counter(tails.values())
    return {name: tail if uses[tail] == 1 else name for name, tail in tails.items()}


def ceiling(ratio: float) -> str:
    """Rounded up, since it is a promise."""
    return f"+{math.ceil(round((ratio - 1) * 100, 6))}%"


def before_and_after(before_us: float, after_us: float) -> str:
    """In one unit, where that takes no more than five digits."""
    if not 1e-2 < after_us / before_us < 1e2:
        return f"{duration(before_us)} -> {duration(after_us)}"
    like = min(before_us, after_us)
    return f"{duration(before_us, like).partition(' ')[0]} -> {duration(after_us, like)}"
