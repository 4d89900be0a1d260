"""What every kind of destination has in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol


class Unreachable(Exception):
    """The destination takes nothing now: it is down, or turns the node away."""


@dataclass(frozen=True)
class Parcel:
    path: Path
    sop_class_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class Answer:
    parcel: Parcel
    verdict: Literal["stored", "try_later", "refused"]
    detail: str


class Sender(Protocol):
    def send(self, parcels: Sequence[Parcel]) -> Iterator[Answer]:
        """Send in order. A parcel that gets no answer was not tried. Raises Unreachable."""

    def check(self, sop_classes: Sequence[str]) -> list[str]:
        """Those of the classes that it will not take. Raises Unreachable."""
