"""What a run may do, as the controller decides it and as the run's process is told."""

import hashlib
import json
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["the user's own", "in step", "confined"]
_FILE = "permit"


class Clearance(NamedTuple):
    kind: Kind
    shares_the_temporary_folder: bool = False
    """The user's locks often lie there, so a run that may use what they guard must find the real one."""
    is_timed: bool = False
    """No audit hook observes it, since one would add to every time."""
    was_tried: bool = False
    """An untimed run of the same checks needed nothing that is refused, so its writes are not asked about singly."""

    @property
    def is_confined(self) -> bool:
        return self.kind == "confined"


CONFINED = Clearance("confined")


class Permit(NamedTuple):
    clearance: Clearance
    log: str
    """The file that takes its notes."""
    own_folders: list[str]
    real_temporary_folder: str
    private_folder: str = ""
    """No other run uses it. It holds `tmp_path`, and is the temporary folder unless the real one is shared."""
    gate_ports: tuple[int, ...] = ()
    """On the loopback interface, where the gate itself listens."""
    supervisor: str = ""
    """The name of the socket on which the controller offers to supervise it. Empty where the system cannot."""
    briefing: str = ""
    """A file that holds a `Briefing`."""

    def save_in(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(self), encoding="ascii")

    @staticmethod
    def load_from(folder: str) -> "Permit":
        permit = Permit(*json.loads(Path(folder, _FILE).read_bytes()))
        return permit._replace(clearance=Clearance(*permit.clearance), gate_ports=tuple(permit.gate_ports))


class Briefing(NamedTuple):
    """What the observer of a run in a copy must know. It can be long, so it is written once for all runs."""

    checkout: str
    changed_in_the_checkout: list[str]
    """Its files that differ between the trees."""
    outputs: list[str]
    """The files that the user's run produced outside it."""
    folder_for_saving: str

    def place_for_saving(self, path: str) -> str:
        return f"{self.folder_for_saving}/{hashlib.sha256(path.encode(errors='surrogateescape')).hexdigest()}"
