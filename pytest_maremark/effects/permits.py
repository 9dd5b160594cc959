"""Says what a run may do. The controller decides on a `Clearance`, and hands it to the run's process in a `Permit`.

A run is *in step* if a tree's own tests run on that tree's code, in a copy. It may then use its database and local
servers. Any other run in a copy is *confined*: it can write, connect to and signal only what belongs to it.
"""

import hashlib
import json
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["the user's own", "in step", "confined"]
"""The three kinds of run, which the docstring of this folder describes."""
_PERMIT_FILE = "permit"


class Clearance(NamedTuple):
    """The controller's decision about a run, which can be made before the run has any folders."""

    kind: Kind
    shares_the_temporary_folder: bool = False
    """The run gets the user's real temporary folder.

    The user's locks often lie there, so a run that may use what they guard must find them.
    """
    is_timed: bool = False
    """No audit hook observes the run, since a hook would add to every time."""
    was_tried: bool = False
    """An untimed run of the same checks was refused nothing, so the supervisor need not be asked about each write."""

    @property
    def is_confined(self) -> bool:
        return self.kind == "confined"


CONFINED = Clearance("confined")


class Permit(NamedTuple):
    """All that a run's process must know to put its clearance into force."""

    clearance: Clearance
    log: str
    """The path of the file that takes the run's notes."""
    own_folders: list[str]
    """The run may change anything in these folders, and that is not noted."""
    real_temporary_folder: str
    private_folder: str = ""
    """No other run uses this folder. It holds `tmp_path`, and is the temporary folder unless the real one is shared."""
    gate_ports: tuple[int, ...] = ()
    """The gate itself listens on these ports of the loopback interface, so the run may connect to them."""
    supervisor: str = ""
    """The name of the socket on which the controller offers to supervise the run. It is empty if there is no offer."""
    briefing: str = ""
    """The path of a file that holds a `Briefing`. It is empty for the user's run."""

    def save_in(self, folder: Path) -> None:
        (folder / _PERMIT_FILE).write_text(json.dumps(self), encoding="ascii")

    @staticmethod
    def load_from(folder: str) -> "Permit":
        fields = json.loads(Path(folder, _PERMIT_FILE).read_bytes())
        permit = Permit(*fields)
        # JSON has turned the tuples into lists.
        return permit._replace(clearance=Clearance(*permit.clearance), gate_ports=tuple(permit.gate_ports))


class Briefing(NamedTuple):
    """What the observer of a run in a copy must know. It can be long, so it is written once for all runs."""

    checkout: str
    """The folder of the user's checkout."""
    changed_in_the_checkout: list[str]
    """The absolute paths of the checkout's files that differ between the trees."""
    outputs: list[str]
    """The files that the user's run produced outside the checkout."""
    folder_for_saving: str

    def place_for_saving(self, path: str) -> str:
        """Returns the path at which the original of a user's file is kept, once a run is about to change it."""
        digest = hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()
        return f"{self.folder_for_saving}/{digest}"
