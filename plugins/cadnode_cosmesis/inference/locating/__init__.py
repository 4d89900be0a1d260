"""From a photograph to its landmarks, or to the reason why it cannot be judged."""

from cadnode_cosmesis.inference.locating.locator import Locator
from cadnode_cosmesis.inference.locating.missing_parts import pseudo_centres
from cadnode_cosmesis.inference.locating.standardisation import StandardCrop, standardise

__all__ = ["Locator", "StandardCrop", "pseudo_centres", "standardise"]
