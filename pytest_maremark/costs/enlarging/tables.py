"""Making larger NumPy arrays, and larger frames, series and indexes of pandas and Polars.

It runs in the sandboxed forks, and imports only what the project has imported already. A larger table is so many
*copies* of the test's rows. In a *distinct* one, each copy has other numbers, times and texts.
"""

from typing import Any

from pytest_maremark.costs import thresholds

_TABLES_OF_POLARS = ("DataFrame", "Series")
_TABLES_OF_PANDAS = {"DataFrame", "Series", "Index"}


def lengths_of(value: Any) -> tuple[int, ...]:
    """Returns the shape of an array, the rows of a table, and nothing for any other value."""
    library = _library_of(value)
    if library == "numpy":
        return tuple(value.shape)
    return (len(value),) if library else ()


def is_a_table(value: Any) -> bool:
    """Returns whether this is an array or a table with at least one row."""
    lengths = lengths_of(value)
    return bool(lengths) and lengths[0] > 0


def _library_of(value: Any) -> str:
    for base in type(value).__mro__:
        library, _, _ = base.__module__.partition(".")
        is_an_array = library == "numpy" and base.__name__ == "ndarray"
        is_of_pandas = library == "pandas" and base.__name__ in _TABLES_OF_PANDAS
        if is_an_array or is_of_pandas or (library == "polars" and base.__name__ in _TABLES_OF_POLARS):
            return library
    return ""


def larger_table(original: Any, copies: int, *, is_distinct: bool, order: str = "") -> Any:
    """Returns an array or a table with so many copies of the rows. `order` may be "reversed" or "shuffled"."""
    import numpy as np  # pandas has imported it, and it is one of our own dependencies.

    positions = np.arange(copies * len(original))
    if order == "reversed":
        positions = positions[::-1]
    elif order == "shuffled":
        positions = np.random.default_rng(0).permutation(positions)
    rows = positions % len(original)
    copy_numbers = positions // len(original) if is_distinct else np.zeros_like(positions)

    library = _library_of(original)
    if library == "numpy":
        return _shifted_array(original[rows], copy_numbers)
    if library == "polars":
        return _larger_of_polars(original[rows], copy_numbers)
    return _larger_of_pandas(original, rows, copy_numbers)


def larger_along(array: Any, length: int, copies: int) -> Any:
    """Returns an array or a table in which each axis of this length has so many copies."""
    if len(lengths_of(array)) == 1:
        return larger_table(array, copies, is_distinct=True)
    import numpy as np

    return np.tile(array, [copies if size == length else 1 for size in array.shape])


def _shifted_array(array: Any, copy_numbers: Any) -> Any:
    """Adds to the rows of each copy a multiple of a stride. A sorted column of numbers stays sorted."""
    import numpy as np

    if array.dtype.kind in "OU" and array.ndim == 1 and copy_numbers.any():
        items = [
            f"{item}{number}" if number and isinstance(item, str) else item
            for item, number in zip(array, copy_numbers, strict=True)
        ]
        return np.array(items) if array.dtype.kind == "U" else np.fromiter(items, dtype=object)
    if array.dtype.kind not in "iufM" or not array.size:
        return array
    by_row = copy_numbers.reshape(-1, *[1] * (array.ndim - 1))
    if array.dtype.kind == "M":
        return array + by_row * (array.max() - array.min() + np.timedelta64(1, "D"))
    spread = float(np.nan_to_num(array.max() - array.min(), posinf=0))
    stride = max(thresholds.STRIDE_BETWEEN_COPIES, spread + 1)
    return array + (stride * by_row).astype(array.dtype)


def _larger_of_pandas(original: Any, rows: Any, copy_numbers: Any) -> Any:
    import numpy as np
    import pandas

    if isinstance(original, pandas.Index):
        return _larger_index(original, len(rows) // len(original))
    larger = original.take(rows)
    larger.index = _larger_index(original.index, len(rows) // len(original))

    def shifted(column: Any) -> Any:
        is_plain = isinstance(column.dtype, np.dtype | pandas.StringDtype)
        if not is_plain:  # A category, say, must keep to its values.
            return column
        values = _shifted_array(column.to_numpy(), copy_numbers)
        return pandas.Series(values, index=column.index, dtype=column.dtype, name=column.name)

    if isinstance(larger, pandas.Series):
        return shifted(larger)
    for position in range(larger.shape[1]):
        larger.isetitem(position, shifted(larger.iloc[:, position]).array)
    return larger


def _larger_index(index: Any, copies: int) -> Any:
    """The labels of the copies always differ, since most uses of an index need them unique."""
    import pandas

    if isinstance(index, pandas.RangeIndex):
        return pandas.RangeIndex(copies * len(index), name=index.name)
    if isinstance(index, pandas.MultiIndex):
        levels = [_larger_index(index.get_level_values(level), copies) for level in range(index.nlevels)]
        return pandas.MultiIndex.from_arrays(levels)
    return pandas.Index(larger_table(index.to_numpy(), copies, is_distinct=True), name=index.name)


def _larger_of_polars(larger: Any, copy_numbers: Any) -> Any:
    import polars

    if isinstance(larger, polars.DataFrame):
        return polars.DataFrame([_larger_of_polars(column, copy_numbers) for column in larger.get_columns()])
    numbers = polars.Series(copy_numbers)
    if larger.dtype.is_numeric():
        return larger + (numbers * thresholds.STRIDE_BETWEEN_COPIES).cast(larger.dtype, wrap_numerical=True)
    if larger.dtype == polars.String:
        return larger + numbers.cast(polars.String).replace("0", "")
    return larger
