"""The base classes of all lines, and the types that their fields share."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# A record may be damaged, or come from elsewhere. These bounds keep every later sum, logarithm and axis finite.
Microseconds = Annotated[float, Meta(ge=0, le=1e15)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]
Number = Annotated[float, Meta(ge=-1e30, le=1e30)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]
Ratio = Annotated[float, Meta(ge=1e-30, le=1e30)]
Rate = Annotated[float, Meta(ge=1e-15, le=0.5)]

CheckKind = Literal["benchmark", "property", "test"]


class Event(Struct, tag_field="type", kw_only=True, frozen=True):
    """One line of a record. It never changes once it is made."""

    @property
    def type(self) -> str:
        """The tag by which a file names this type of line."""
        return str(self.__struct_config__.tag)


class CaseEvent(Event, kw_only=True, frozen=True):
    """A line that belongs to one benchmark. The stored format calls a benchmark a case."""

    case: str = ""
    """The benchmark's id."""
