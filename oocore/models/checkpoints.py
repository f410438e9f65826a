"""A run's folder: its newest state, and the files that its workers write."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from oocore.cluster.ledger import Sums
from oocore.errors import OocoreError
from oocore.options import Training, flag
from oocore.store.location import Location
from oocore.store.root import MARKER, Store, open_store
from oocore.store.staging import new_store
from oocore.store.writing import Description, Draft

_LABEL = "oocore-checkpoint"
_OWN = re.compile(r"\.?(state-\d+|documents)(\.partial-\w+)?|weights-\d+|" + _LABEL + r"(\.\w+)?")


@dataclass
class Position:
    """How far a run has come."""

    history: list[dict[str, float]] = field(default_factory=list)
    visited: int = 0  # partitions of the epoch under way
    sums: Sums = field(default_factory=Sums)  # of those partitions

    @property
    def epoch(self) -> int:
        return len(self.history)


def refuse_other_run(where: Location, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """`identity` has the model's kind, its corpus's fingerprint and its options."""
    mend = "Without --resume, --force starts afresh."
    if stored["model"] != identity["model"]:
        raise OocoreError(f"{where} is from a run of {stored['model']}, not {identity['model']}. {mend}")
    if stored["corpus"]["fingerprint"] != identity["corpus"]["fingerprint"]:
        raise OocoreError(f"{where} is from a run on another corpus, {stored['corpus']['path']}. {mend}")
    for name, value in stored["options"].items():
        if (now := identity["options"].get(name)) != value:
            raise OocoreError(f"{where} is from a run with {flag(name)} {value!s:.60}, not {now!s:.60}. {mend}")


class Checkpoints:
    def __init__(self, options: Training, identity: dict[str, Any]) -> None:
        self.lasting, self._identity = options.checkpoint is not None, identity
        self.folder = (
            Location.temporary()
            if options.checkpoint is None
            else Location.of(options.checkpoint, options.storage_options)
        )
        names = self.folder.names()
        if (names and _LABEL not in names) or (self.folder.exists() and not self.folder.is_folder()):
            raise OocoreError(f"{self.folder} exists and is not an oocore checkpoint. Choose another place.")
        saved = [name for name in names if re.fullmatch(r"state-\d+", name) and (self.folder / name / MARKER).exists()]
        if saved and not options.resume and not options.force:
            mend = "Pass --resume to continue it, or --force to start afresh."
            raise OocoreError(f"{self.folder} holds the checkpoint of an earlier run. {mend}")
        self._count = max((int(name[6:]) for name in names if re.fullmatch(r"state-\d+", name)), default=0)
        self.latest: Store | None = None
        if saved and options.resume:
            self.latest = open_store(self.folder / max(saved), "checkpoint")
            refuse_other_run(self.folder, self.latest.attributes, identity)
        self.picked: dict[str, Any] = self.latest.attributes["picked"] if self.latest else {}
        """What `auto` came to, so that a resumed run does the same."""

    @property
    def label(self) -> Location:
        return self.folder / _LABEL

    def open(self) -> None:
        """Make the folder this run's."""
        if self.latest is None:
            _remove(self.folder, lambda name: name != _LABEL)
        self.folder.make_folder()
        self.label.write(b"oocore resumes a run from this folder. Delete it if the run is not needed.\n")

    def position(self) -> Position:
        if self.latest is None:
            return Position()
        attributes = self.latest.attributes
        return Position(list(attributes["history"]), attributes["visited"], Sums(*attributes["sums"]))

    def save(self, position: Position, write: Callable[[Draft], dict[str, Description]]) -> None:
        """Each state has a name of its own, because object stores cannot replace one."""
        self._count += 1
        name = f"state-{self._count:09}"
        with new_store(self.folder / name, "checkpoint", durable=self.lasting) as new:
            new.commit(write(new.draft), self._identity | vars(position) | {"picked": self.picked})
        self.latest = open_store(self.folder / name)
        _remove(self.folder, lambda other: "state-" in other and other != name)

    def drop_weights_before(self, epoch: int) -> None:
        _remove(self.folder, lambda name: name.startswith("weights-") and int(name[8:]) < epoch)

    def discard(self) -> None:
        discard(self.folder)


def _remove(folder: Location, chosen: Callable[[str], bool]) -> None:
    for name in folder.names():
        if _OWN.fullmatch(name) and chosen(name):
            if (folder / name).is_folder():
                (folder / name / MARKER).remove()  # First, so that a half-removed store never opens.
            (folder / name).remove()


def discard(folder: Location) -> None:
    """Remove a checkpoint folder, but nothing else that was put in it."""
    if (folder / _LABEL).exists():
        _remove(folder, lambda name: name != _LABEL)
        (folder / _LABEL).remove()
        if not folder.names():
            folder.remove()
