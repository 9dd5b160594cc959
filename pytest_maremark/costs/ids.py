"""The parts of an id such as `shop/cart.py::Cart.total`. The id of a file or a dependency has no `::`."""

_CONSTRUCTORS = (".__init__", ".__new__", ".__post_init__")


def path_in(change_id: str) -> str:
    return change_id.partition("::")[0]


def name_in(change_id: str) -> str:
    """Returns the qualified name, such as `Cart.total`. It is empty for a file or a dependency."""
    return change_id.partition("::")[2]


def is_a_method(function: str) -> bool:
    return "." in name_in(function)


def is_a_constructor(function: str) -> bool:
    return function.endswith(_CONSTRUCTORS)


def name_in_a_call(qualified_name: str) -> str:
    """Returns the name that a caller writes: `total` for `Cart.total`, and `Cart` for `Cart.__init__`."""
    return qualified_name.removesuffix(".__init__").rpartition(".")[2]
