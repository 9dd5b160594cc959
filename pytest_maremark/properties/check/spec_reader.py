"""Reading the spec of a side's properties from its files.

A *part* is one thing that a property depends on, such as a definition, an import or a data file
(`source/spec/parts.py`). A *closure* is all of the spec that a test, or its fixtures, use (`source/spec/closures.py`).
"""

from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.source.spec.closures import Effort, SpecIndex
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.spec.parts import Part, as_written
from pytest_maremark.source.trees.files import list_files


class SpecReader:
    """Answers questions about the spec of one side's properties, each of which is given by its id."""

    def __init__(self, side: Side) -> None:
        self._folder = side.checkout.folder
        self._sources = side.collected.spec_sources
        layout = Layout(list_files(self._folder), side.collected.spec_rules)
        self._index = SpecIndex(self._folder, layout, {source.path for source in self._sources.values()})

    def parts(self, property_id: str) -> dict[str, Part]:
        """Returns, by label, each part of the spec that the property or one of its fixtures uses."""
        test, fixtures = self._index.closures(self._sources[property_id])
        return fixtures.parts() | test.parts()

    def predicates(self, property_id: str) -> set[str]:
        """Returns the names of the functions whose results the property asserts."""
        names: set[str] = set()
        for closure in self._index.closures(self._sources[property_id]):
            names.update(closure.predicates)
        return names

    def effort(self, property_id: str) -> Effort:
        """Returns how hard Hypothesis looks for a failure of the property."""
        return self._sources[property_id].effort

    def number_of_cases(self, property_id: str) -> int:
        """Returns how many checks are made from the property's function by its parameters."""
        function = property_id.partition("[")[0]
        cases = [check for check in self._sources if check.partition("[")[0] == function]
        return len(cases)

    def lines(self, part: Part | None) -> dict[int, str]:
        """Returns the lines of a part by their numbers. A part that this side lacks has none."""
        if part is None:
            return {}
        source = (self._folder / part.path).read_bytes() if part.path else b""
        return as_written(part, source)
