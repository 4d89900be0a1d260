"""A bounded walk over encoded data elements (PS3.5 chapter 7) that converts no value.

pydicom's reader follows any nesting and believes any length, so it gets only what this walk has measured.
"""

import struct
from dataclasses import dataclass
from mmap import mmap

from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

from cadnode.imaging import limits
from cadnode.imaging.errors import DamagedImage, Refusal

UNDEFINED = 0xFFFFFFFF
PIXEL_DATA = 0x7FE00010
_ANY_PIXEL_DATA = (0x7FE00008, 0x7FE00009, PIXEL_DATA)
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_VRS = {vr.value.encode(): str(vr.value) for vr in STANDARD_VR}
_LONG_VRS = {vr.value for vr in EXPLICIT_VR_LENGTH_32}
_LAYOUTS = {
    little: (struct.Struct(f"{order}HH2sH").unpack_from, struct.Struct(f"{order}L").unpack_from)
    for little, order in ((True, "<"), (False, ">"))
}


class CutShort(DamagedImage):
    def __init__(self) -> None:
        super().__init__("The header is cut short, or one of its lengths is wrong.")


@dataclass(frozen=True)
class PixelElement:
    tag: int
    vr: str | None
    offset: int
    length: int


class Walk:
    """Collects the top-level elements of `data`, still encoded, up to the pixel data."""

    def __init__(self, data: bytes | mmap, little: bool = True) -> None:
        self.elements: dict[BaseTag, RawDataElement] = {}
        self.pixels: PixelElement | None = None
        self.implicit = False
        self.little = little
        self._data = data
        self._unpack_head, self._unpack_length = _LAYOUTS[little]
        self._count = self._kept = 0

    def run(self, position: int, *, meta_only: bool = False) -> int:
        """Walk from `position`, and return where it stopped."""
        data, end = self._data, len(self._data)
        # The bytes decide, since some writers declare one VR encoding and use the other.
        self.implicit = data[position + 4 : position + 6] not in _VRS
        while position < end and not (meta_only and data[position : position + 2] != b"\2\0"):
            if self.elements and not any(data[position : position + 8]):
                break  # zero padding after the last element
            tag, vr, start, length = self._head(position, end, self.implicit)
            if tag in _ANY_PIXEL_DATA:
                self.pixels = PixelElement(tag, vr, start, length)
                break
            stop, position = self._value(vr, start, length, end, self.implicit, depth=0)
            self._keep(tag, vr, start, stop, is_sequence=vr == "SQ" or length == UNDEFINED)
        return position

    def _keep(self, tag: int, vr: str | None, start: int, stop: int, is_sequence: bool) -> None:
        if tag >> 16 == 0xFFFE or (stop - start > limits.BULK_BYTES and not is_sequence):
            return
        self._kept += stop - start
        if self._kept > limits.HEADER_BYTES:
            raise Refusal(f"The header is larger than {limits.HEADER_BYTES >> 20} MB.")
        key, value = BaseTag(tag), self._data[start:stop]
        implicit = vr is None or (is_sequence and vr == "UN")
        vr = "SQ" if is_sequence else vr
        self.elements[key] = RawDataElement(key, vr, len(value), value, start, implicit, self.little)

    def _head(self, position: int, end: int, implicit: bool) -> tuple[int, str | None, int, int]:
        """The tag, VR, offset of the value and length of the element at `position`."""
        self._count += 1
        if self._count > limits.HEADER_ELEMENTS:
            raise Refusal(f"The header has more than {limits.HEADER_ELEMENTS:,} elements.")
        if position + 8 > end:
            raise CutShort
        group, element, letters, length = self._unpack_head(self._data, position)
        tag = group << 16 | element
        vr = None if implicit or group == 0xFFFE else _VRS.get(letters)
        if vr is None:
            return tag, None, position + 8, self._unpack_length(self._data, position + 4)[0]
        if vr not in _LONG_VRS:
            return tag, vr, position + 8, length
        if position + 12 > end:
            raise CutShort
        return tag, vr, position + 12, self._unpack_length(self._data, position + 8)[0]

    def _value(
        self, vr: str | None, start: int, length: int, end: int, implicit: bool, depth: int
    ) -> tuple[int, int]:
        """Where a value stops, and where the next element starts."""
        implicit = implicit or vr == "UN"
        if length == UNDEFINED:
            stop = self._items(start, end, implicit, depth + 1, opaque=vr in ("OB", "OW"))
            if stop + 8 > end:
                raise CutShort
            return stop, stop + 8
        stop = start + length
        if stop > end:
            raise CutShort
        if vr == "SQ" or (vr in (None, "UN") and self._data[start : start + 4] == b"\xfe\xff\0\xe0"):
            try:
                self._items(start, stop, implicit, depth + 1, opaque=False)
            except DamagedImage:
                return stop, stop  # its length is known, so the damage stays inside it
        return stop, stop

    def _items(self, position: int, end: int, implicit: bool, depth: int, opaque: bool) -> int:
        if depth > limits.NESTING:
            raise Refusal(f"The header nests sequences more than {limits.NESTING} deep.")
        while position < end:
            tag, _, start, length = self._head(position, end, True)
            if tag == _SEQUENCE_END:
                break
            if tag != _ITEM:
                raise DamagedImage("A sequence in the header holds something that is no item.")
            if length == UNDEFINED:
                position = self._item(start, end, implicit, depth)
                continue
            position = start + length
            if position > end:
                raise CutShort
            if not opaque and self._data[start : start + 2] not in (
                b"\xff\xd8",
                b"\xff\x4f",
            ):  # an icon's JPEG
                self._item(start, position, implicit, depth)
        return position

    def _item(self, position: int, end: int, implicit: bool, depth: int) -> int:
        while position < end:
            tag, vr, start, length = self._head(position, end, implicit)
            if tag == _ITEM_END:
                return start
            _, position = self._value(vr, start, length, end, implicit, depth)
        return position
