"""Tells from the stack whether a query is a mapper's *lazy load*: it fetches one attribute of one row, on first use.

Django and SQLAlchemy have no public way to ask, so this reads the variables of their frames. Where a version has other
names, the query just counts as a plain one.
"""

from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .keys import Key, key_of

__builtins__ = REAL_BUILTINS


class LazyLoad(NamedTuple):
    attribute: str
    """It is named with its model, as in `Order.customer`."""
    remedy: str
    row: Key
    """A key of the row whose attribute is loaded. It differs even where a test gives all rows the same customer."""


def lazy_load_in(frames: Iterable[FrameType]) -> LazyLoad | None:
    """`frames` are those of libraries between a query and the project, the innermost first."""
    load = None
    for frame in frames:
        code = frame.f_code
        reader = _READERS.get(code.co_qualname.lstrip("_"))
        if reader:
            # An outer frame knows more: a descriptor has its field, while its queryset has only the two models.
            load = reader(frame.f_locals) or load
    return load


def _django_load(instance: Any, name: str, remedy: str) -> LazyLoad:
    return LazyLoad(f"{type(instance).__name__}.{name}", remedy, key_of([instance.pk]))


def _foreign_key(variables: Any) -> LazyLoad:
    name = variables["self"].field.name
    return _django_load(variables["instance"], name, f"select_related({name!r})")


def _generic_foreign_key(variables: Any) -> LazyLoad:
    descriptor = variables["self"]
    name = getattr(descriptor, "field", descriptor).name
    return _django_load(variables["instance"], name, f"prefetch_related({name!r})")


def _reverse_one_to_one(variables: Any) -> LazyLoad:
    name = variables["self"].related.get_accessor_name()
    return _django_load(variables["instance"], name, f"select_related({name!r})")


def _deferred_field(variables: Any) -> LazyLoad:
    name = variables["self"].field.name
    return _django_load(variables["instance"], name, "only(), or take it out of defer()")


def _related_manager(variables: Any) -> LazyLoad | None:
    """A related manager gives its querysets the row that it belongs to, as a hint for the choice of a database."""
    queryset = variables["self"]
    instance = queryset._hints.get("instance")
    if instance is None:
        return None
    names = []
    for field in instance._meta.get_fields():
        if (field.one_to_many or field.many_to_many) and field.related_model is queryset.model:
            names.append(field.get_accessor_name() if field.auto_created else field.name)
    if len(names) != 1:
        return None
    return _django_load(instance, names[0], f"prefetch_related({names[0]!r})")


def _related_summary(variables: Any) -> LazyLoad | None:
    load = _related_manager(variables)
    return load and load._replace(remedy=f"annotate(), or {load.remedy}")


def _relationship(variables: Any) -> LazyLoad:
    relationship = variables["self"].parent_property
    option = "selectinload" if relationship.uselist else "joinedload"
    return LazyLoad(str(relationship), f"{option}({relationship})", key_of(variables["state"].identity or ()))


_READERS: dict[str, Callable[[Any], LazyLoad | None]] = {
    "ForwardManyToOneDescriptor.__get__": _foreign_key,
    "ReverseOneToOneDescriptor.__get__": _reverse_one_to_one,
    "GenericForeignKey.__get__": _generic_foreign_key,
    "GenericForeignKeyDescriptor.__get__": _generic_foreign_key,
    "DeferredAttribute.__get__": _deferred_field,
    "QuerySet._fetch_all": _related_manager,
    "QuerySet.count": _related_summary,
    "QuerySet.exists": _related_summary,
    "QuerySet.aggregate": _related_summary,
    "LazyLoader._emit_lazyload": _relationship,
}
"""By the name of a mapper's function, what reads its variables. Some versions put an underscore before a class."""
