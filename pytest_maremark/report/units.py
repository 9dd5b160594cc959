"""Numbers as people write them: few digits, in a unit that fits."""

import math
import re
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


def duration_among(microseconds: float, column: Iterable[float | None]) -> str:
    """A column has one unit, unless that takes more than five digits."""
    times = [microseconds, *filter(None, column)]
    like = min(max(times), 100 * min(times))
    return duration(microseconds, like if microseconds < 1e5 * time_unit(like)[1] else None)


def quantity(value: float, unit: str) -> str:
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size * 0.9995:
            joined = re.split("[/ ]", unit)[0] in ("B", "b", "FLOP", "flop", "Hz")
            return f"{digits(value / size)} {prefix}{unit}" if joined else f"{digits(value / size)}{prefix} {unit}"
    return f"{int(value) if value % 1 == 0 else digits(value)} {unit}"


def needs_factors(ratios: Iterable[float | None]) -> bool:
    """A column has one format."""
    return any(ratio and not 0.5 < ratio < 2 for ratio in ratios)


def change(
    ratio: float, low: float | None, high: float | None, as_factor: bool = False, *, is_a_time: bool = True
) -> tuple[str, str]:
    """A ratio and its interval: as a signed percentage, or as a factor from two times on."""
    if 0.5 < ratio < 2 and not as_factor:
        bounds = "" if low is None or high is None else f"[{(low - 1) * 100:+.1f}, {(high - 1) * 100:+.1f}]"
        return f"{ratio - 1:+.1%}", bounds
    more, less = (" slower", " faster") if is_a_time else (" as much", " less")
    word, power = (more, 1) if ratio > 1 else (less, -1)
    if 0.5 < ratio < 2 and (low is None or high is None or low <= 1 <= high):  # neither is known
        word, power = "", 1
    ends = sorted(max(end, 1e-300) ** power for end in (low, high) if end is not None)
    return (
        f"{digits(max(ratio, 1e-300) ** power)}x{word}",
        f"[{', '.join(map(digits, ends))}]" if ends else "",
    )


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def short_names(ids: Iterable[str]) -> dict[str, str]:
    """Node ids without their file, wherever that leaves them distinct."""
    tails = {name: name.partition("::")[2] or name for name in ids}
    uses = Counter(tails.values())
    return {name: readable(tail if uses[tail] == 1 else name) for name, tail in tails.items()}


def readable(test_id: str) -> str:
    """With the letters that pytest escapes in a parameter's id. Commands need the id itself."""

    def letter(found: re.Match[str]) -> str:
        code = int(found[0][2:] or "0", 16)
        return chr(code) if 127 < code < 0x110000 and chr(code).isprintable() else found[0]

    return re.sub(r"\\(\\|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})", letter, test_id)


def ceiling(ratio: float) -> str:
    """Rounded up, since it is a promise."""
    return f"+{math.ceil(round((ratio - 1) * 100, 6))}%"


def before_and_after(before_us: float, after_us: float) -> str:
    """In one unit, where that takes no more than five digits."""
    if not before_us / 100 < after_us < before_us * 100:
        return f"{duration(before_us)} -> {duration(after_us)}"
    like = min(before_us, after_us)
    return f"{duration(before_us, like).partition(' ')[0]} -> {duration(after_us, like)}"


def cost(value: float, unit: str) -> str:
    return f"{f'{value:,.0f}' if value >= 1000 else f'{value:.3g}'} {unit}".strip()
