"""The deployment policy that a tuning ends in, as an application loads and asks it."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pytest_maremark.errors import MaremarkError

from . import environment
from .protocol import ARTIFACT_VERSION
from .small_files import check_version, read_bytes
from .text import as_plain

Parameters = dict[str, Any]
MAX_POLICY_BYTES = 16 * 2**20
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_BINDING_FIELDS = ("python", "platform", "numpy", "cpu", "threads")


class Switch(Struct, kw_only=True):
    threshold: float
    below: Parameters
    at_or_above: Parameters


class Policy(Struct, kw_only=True):
    artifact_version: str = ARTIFACT_VERSION
    kind: Literal["global", "piecewise", "lookup", "fallback"]
    reason: str
    default: Parameters
    parameters: Parameters
    """For any scale that neither `switch` nor `table` speaks of."""
    switch: Switch | None = None
    table: dict[str, Parameters] = {}
    """By the scale as JSON."""
    environment: dict[str, Any] = {}

    def choose(self, scale: Any = None) -> Parameters:
        """The parameters to build with, at this scale."""
        if self.switch and scale is not None:
            return dict(self.switch.below if scale < self.switch.threshold else self.switch.at_or_above)
        return dict(self.table.get(scale_key(scale), self.parameters))


def scale_key(scale: Any) -> str:
    plain = as_plain(scale)
    return msgspec.json.encode(int(plain) if isinstance(plain, float) and plain.is_integer() else plain).decode()


def fallback(default: Parameters, reason: str) -> Policy:
    return Policy(kind="fallback", reason=reason, default=default, parameters=default)


def environment_here() -> dict[str, Any]:
    """The part of the environment that a tuned choice depends on."""
    here = environment.capture()
    return {name: (here.semantic | here.performance)[name] for name in _BINDING_FIELDS}


def load_policy(path: Path | str) -> Policy:
    """Read what `maremark policy` wrote. In another environment, the result is the fallback."""
    try:
        text = read_bytes(path, MAX_POLICY_BYTES).decode("utf-8-sig")
        policy = msgspec.json.decode(text, type=Policy)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise MaremarkError(f"{path}: not a policy: {error}") from None
    check_version(path, {"artifact_version": policy.artifact_version})
    if policy.kind == "fallback":
        return policy
    here = environment_here()
    if missing := here.keys() - policy.environment.keys():
        raise MaremarkError(f"{path}: not a policy: its environment lacks {min(missing)!r}")
    switched = [policy.switch.below, policy.switch.at_or_above] if policy.switch else []
    chosen = [policy.parameters, *switched, *policy.table.values()]
    for values, like in ((policy.environment, here), *((one, policy.default) for one in chosen)):
        for name, value in values.items():
            if isinstance(value, str) and type(like.get(name)) in (int, float) and _NUMBER.fullmatch(value):
                line = text.count("\n", 0, max(0, text.find(f'"{value}"'))) + 1
                raise MaremarkError(f"{path}:{line}: {name} is the text {value!r}; write the number without quotes")
    for name, value in here.items():
        if policy.environment[name] != value:
            return fallback(policy.default, f"it was tuned with {name} {policy.environment[name]}, not {value}")
    return policy
