"""The policy that a tuning ends in, which tells an application the parameters to use at each scale.

A tuned choice is only known to be good where it was tuned. So a policy notes that environment, and `load_policy` falls
back to the default parameters in any other.

A *tuning* searches for the parameters with which an implementation is fastest. A *scale* is a value, such as the size
of the input, on which the best parameters may depend.
"""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pytest_maremark.errors import MaremarkError

from . import environment
from .protocol import ARTIFACT_VERSION
from .small_files import JSON_ERRORS, check_version, read_json_text
from .text import as_plain

Parameters = dict[str, Any]

_MAX_POLICY_BYTES = 16 * 2**20
"""A larger file is refused, so that a wrong one cannot fill the application's memory."""

_LOOKS_LIKE_A_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")

_BINDING_FIELDS = ("python", "platform", "numpy", "cpu", "threads")
"""The fields of the environment that a tuned choice depends on."""


class Switch(Struct, kw_only=True):
    """Two sets of parameters, and the scale at which the second takes over from the first."""

    threshold: float
    below: Parameters
    at_or_above: Parameters


class Policy(Struct, kw_only=True):
    """The parameters that a tuning chose: one set for all scales, two with a switch, or a table of them by scale."""

    artifact_version: str = ARTIFACT_VERSION
    kind: Literal["global", "piecewise", "lookup", "fallback"]
    reason: str
    default: Parameters
    """The parameters that apply without any tuning."""
    parameters: Parameters
    """The parameters for any scale that neither `switch` nor `table` speaks of."""
    switch: Switch | None = None
    table: dict[str, Parameters] = {}
    """The parameters for single scales, each under its `scale_key`."""
    environment: dict[str, Any] = {}
    """The environment in which the tuning ran, as `environment_here` gives it."""

    def choose(self, scale: Any = None) -> Parameters:
        """Returns a copy of the parameters to build with at this scale."""
        if self.switch and scale is not None:
            if scale < self.switch.threshold:
                return dict(self.switch.below)
            return dict(self.switch.at_or_above)
        return dict(self.table.get(scale_key(scale), self.parameters))


def scale_key(scale: Any) -> str:
    """Returns a scale as JSON, which is its key in a policy's table. `8.0` has the same key as `8`."""
    plain_scale = as_plain(scale)
    if isinstance(plain_scale, float) and plain_scale.is_integer():
        plain_scale = int(plain_scale)
    return msgspec.json.encode(plain_scale).decode()


def fallback(default: Parameters, reason: str) -> Policy:
    """Returns a policy that chooses the default parameters at every scale."""
    return Policy(kind="fallback", reason=reason, default=default, parameters=default)


def environment_here() -> dict[str, Any]:
    """Returns the part of this process's environment that a tuned choice depends on."""
    here = environment.capture()
    fields = here.semantic | here.performance
    return {name: fields[name] for name in _BINDING_FIELDS}


def load_policy(path: Path | str) -> Policy:
    """Reads a file that `maremark policy` wrote.

    If the policy was tuned in another environment, the result is the fallback, whose `reason` names the difference.
    """
    try:
        text = read_json_text(path, _MAX_POLICY_BYTES)
        policy = msgspec.json.decode(text, type=Policy)
    except JSON_ERRORS as error:
        raise MaremarkError(f"{path}: not a policy: {error}") from None
    check_version(path, {"artifact_version": policy.artifact_version})
    if policy.kind == "fallback":
        return policy

    here = environment_here()
    missing = here.keys() - policy.environment.keys()
    if missing:
        raise MaremarkError(f"{path}: not a policy: its environment lacks {min(missing)!r}")
    _refuse_quoted_numbers(path, text, policy.environment, model=here)
    for parameters in _tuned_parameters(policy):
        _refuse_quoted_numbers(path, text, parameters, model=policy.default)

    for name, value_here in here.items():
        value_when_tuned = policy.environment[name]
        if value_when_tuned != value_here:
            return fallback(policy.default, f"it was tuned with {name} {value_when_tuned}, not {value_here}")
    return policy


def _tuned_parameters(policy: Policy) -> list[Parameters]:
    """Returns every set of parameters that the policy can choose."""
    choices = [policy.parameters]
    if policy.switch:
        choices += [policy.switch.below, policy.switch.at_or_above]
    choices += policy.table.values()
    return choices


def _refuse_quoted_numbers(path: Path | str, file_text: str, values: dict[str, Any], model: dict[str, Any]) -> None:
    """Raises if one of the values is a number in quotes, where `model` has a real number under the same name.

    That is an easy slip when the file is edited by hand, and the types of these fields cannot catch it.
    """
    for name, value in values.items():
        should_be_a_number = type(model.get(name)) in (int, float)
        if should_be_a_number and isinstance(value, str) and _LOOKS_LIKE_A_NUMBER.fullmatch(value):
            offset = max(0, file_text.find(f'"{value}"'))
            line = file_text.count("\n", 0, offset) + 1
            raise MaremarkError(f"{path}:{line}: {name} is the text {value!r}; write the number without quotes")
