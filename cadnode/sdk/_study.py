"""What a plugin is given."""

from dataclasses import dataclass

from cadnode.imaging.image import Image


@dataclass(frozen=True)
class Study:
    """The images of one patient's study that were routed to a plugin, in a stable order."""

    uid: str
    images: tuple[Image, ...]
