"""How cadnode signs its results, and knows them again."""

from pydicom import Dataset

from cadnode.imaging.attributes import items, text

MANUFACTURER = "cadnode"
SIGNATURE = "cadnode result"
"""The model name of the equipment, and the first words of each object's provenance."""


def is_own_result(header: Dataset) -> bool:
    """Whether any cadnode wrote this object.

    The signature stands in several standard attributes, none a UID, because a PACS may rewrite some.
    """
    places = [header, *items(header, "ContributingEquipmentSequence")]
    keywords = ("ManufacturerModelName", "ContributionDescription", "DerivationDescription")
    return any(text(place, keyword).lower().startswith(SIGNATURE) for place in places for keyword in keywords)
