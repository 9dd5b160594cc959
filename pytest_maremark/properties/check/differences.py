"""How a property's run on the patch differs from its run on the parent. Nothing here has any effect.

A function that returns text gives the first difference in words, and an empty string if there is none.

A `PropertyRun` holds one side's results for all seeds. Each result has a digest of its `inputs`, and a *trail*: marks
of that digest after 1, 2, 4, ... examples, up to the first failure. A `Drawn` line sums up the values of one seed, and
names the *pool* of literals that Hypothesis drew from.
"""

from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.record.events import Drawn, PlannedProperty, Property
from pytest_maremark.record.sides import PropertyRun


def failed_seeds(run: PropertyRun) -> set[int]:
    return {line.seed for line in run.failures}


def changed_helpers(parent: PlannedProperty, patch: PlannedProperty) -> list[str]:
    """Returns the parent's checking helpers and data files that the patch has changed or no longer uses.

    One that only the patch has is no weakening, since its code has merely gained a check.
    """
    return [name for name, digest in sorted(parent.helpers.items()) if patch.helpers.get(name) != digest]


def lost_subtests(parent: PropertyRun, patch: PropertyRun) -> str:
    """Describes the first seed on which the patch passes fewer subtests, or skips more."""
    parent_lines = {line.seed: line for line in parent.results}
    for line in sorted(patch.results, key=lambda line: line.seed):
        if line.seed not in parent_lines:
            continue
        passed, skipped = line.subtests or (0, 0)
        had_passed, had_skipped = parent_lines[line.seed].subtests or (0, 0)
        if passed < had_passed or skipped > had_skipped:
            return f"{passed} subtests pass and {skipped} are skipped; on the parent, {had_passed} and {had_skipped}"
    return ""


def lost_assertion(parent: PropertyRun, patch: PropertyRun) -> str:
    """Describes the first assertion that runs on the parent and not on the patch.

    It counts only where the spec and the inputs are the same, so that it must be the code which leads around it.
    """
    before = _first_draws(parent)
    after = _first_draws(patch)
    if before is None or after is None:
        return ""
    if parent.plan.hashes != patch.plan.hashes or parent.failures or seeds_drawn_differently(parent, patch):
        return ""
    for assertion, has_run in after.assertions.items():
        if not has_run and before.assertions.get(assertion):
            return f"on the same inputs, it no longer gets to `{assertion}`"
    return ""


def changed_draws(parent: PropertyRun, patch: PropertyRun) -> str:
    """Describes the first difference between the inputs of the two sides.

    Whatever the parent itself did not repeat, when it was run again, is left out.
    """
    before = _first_draws(parent)
    after = _first_draws(patch)
    if before is None or after is None or before.seed != after.seed or before.pool != after.pool:
        return ""
    reruns = [line for line in parent.drawn if line.again]
    inputs_by_seed = {line.seed: line.inputs for line in parent.results}
    if any(rerun.inputs != inputs_by_seed.get(rerun.seed) for rerun in reruns):
        return ""

    # The values themselves are known for the first seed only, and a failure would have changed them.
    first_seed = before.seed
    if first_seed not in failed_seeds(parent) | failed_seeds(patch):
        repeated_values = [rerun.values for rerun in reruns if rerun.seed == first_seed]
        difference = first_difference([before.values, *repeated_values], [after.values])
        if difference:
            return f"on seed {first_seed}, {difference}"
    seeds = seeds_drawn_differently(parent, patch)
    return f"seed {seeds[0]} draws, or assumes, something else" if seeds else ""


def seeds_drawn_differently(parent: PropertyRun, patch: PropertyRun) -> list[int]:
    """Returns, in order, the seeds that ran on both sides and drew other inputs."""
    parent_lines = {line.seed: line for line in parent.results}
    seeds = []
    for line in patch.results:
        if line.seed in parent_lines and _drew_differently(parent_lines[line.seed], line):
            seeds.append(line.seed)
    return sorted(seeds)


def _drew_differently(before: Property, after: Property) -> bool:
    if before.status == "pass" and after.status == "pass":
        return before.inputs != after.inputs
    # A failure changes what is drawn after it, so only the stretch that both have before one is compared.
    shared_length = min(len(before.trail), len(after.trail))
    return before.trail[:shared_length] != after.trail[:shared_length]


def _first_draws(run: PropertyRun) -> Drawn | None:
    """Returns what the property was given on its first seed, the first time that it ran."""
    for line in run.drawn:
        if not line.again:
            return line
    return None
