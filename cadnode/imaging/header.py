"""The header of any DICOM object, quickly and safely enough for the receiver."""

import mmap
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataset import FileMetaDataset

from cadnode.imaging import limits
from cadnode.imaging.attributes import Header, integer, text
from cadnode.imaging.elements import UNDEFINED, CutShort, PixelElement, Walk
from cadnode.imaging.errors import DamagedImage, NotAnImage, Refusal

RETIRED_JPEG = ("1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")
"""Spectral selection and full progression, which old archives still hold."""
_DEFLATED = (uid.DeflatedExplicitVRLittleEndian, "1.2.840.10008.1.2.4.95", uid.JPIPHTJ2KReferencedDeflate)
_TOLD_BY_THE_BYTES = ("", uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_SOP_CLASS_UIDS = (0x00020002, 0x00080016)
_NOT_DICOM = "It is no DICOM, JPEG or PNG file."
_BOMB = "The deflated object inflates to far more than its image needs."


@dataclass(frozen=True)
class Layout:
    header: Dataset
    pixels: PixelElement | None
    deflated_from: int | None
    """Where the deflated stream starts. The pixels' offset then counts inflated bytes."""


def read_header(path: Path) -> Dataset:
    """Every attribute before the pixel data. Values are converted on use, and a malformed one is empty.

    Raises Refusal beyond a limit, DamagedImage or NotAnImage, and nothing else.
    """
    return read_layout(path).header


def salvage_header(path: Path) -> Dataset:
    """The attributes that come before the fault in a header that `read_header` turns down; maybe none."""
    walks: list[Walk] = []
    with suppress(Refusal, DamagedImage, NotAnImage):
        _read(path, walks)
    return _dataset(walks[-1]) if walks else Dataset()


def read_layout(path: Path) -> Layout:
    return _read(path, [])


def read_pixel_data(path: Path, layout: Layout, length: int) -> bytes:
    """At most `length` bytes, from the start of the pixel data's value."""
    assert layout.pixels is not None
    with path.open("rb") as file:
        if layout.deflated_from is None:
            file.seek(layout.pixels.offset)
            return file.read(min(length, os.fstat(file.fileno()).st_size))
        most = layout.pixels.offset + layout.pixels.length + limits.HEADER_BYTES
        data, complete = _inflate(file, layout.deflated_from, most)
        if not complete:
            raise Refusal(_BOMB)
        return data[layout.pixels.offset : layout.pixels.offset + length]


def _start(head: bytes) -> int:
    """Where the elements start, with or without a preamble."""
    if head[128:] == b"DICM":
        return 132
    if head[:4] == b"DICM":
        return 4
    if head[:2] in (b"\2\0", b"\x08\0", b"\0\x08"):
        return 0
    raise NotAnImage(_NOT_DICOM)


def _read(path: Path, walks: list[Walk]) -> Layout:
    """Each walk is appended to `walks` before it starts, so that what it found outlives an exception."""
    try:
        with path.open("rb") as file:
            start = _start(file.read(132))
            if os.fstat(file.fileno()).st_size > limits.OBJECT_BYTES:
                raise Refusal(f"The object is larger than {limits.OBJECT_BYTES >> 30} GB.")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                try:
                    layout = _layout(file, data, start, walks)
                except DamagedImage:
                    _require_dicom(start, walks)
                    raise
    except OSError as error:
        raise DamagedImage(f"The file cannot be read: {error.strerror}.") from error
    _require_dicom(start, walks)
    return layout


def _require_dicom(start: int, walks: list[Walk]) -> None:
    """Without the prefix DICM, only a SOP class tells an object from a file that starts like one."""
    if not start and not any(tag in walk.elements for walk in walks for tag in _SOP_CLASS_UIDS):
        raise NotAnImage(_NOT_DICOM)


def _layout(file: BinaryIO, data: mmap.mmap, start: int, walks: list[Walk]) -> Layout:
    walks.append(meta := Walk(data))
    position = meta.run(start, meta_only=True)
    described = Header(meta.elements)  # type: ignore[arg-type]
    file_meta = FileMetaDataset({tag: described[tag] for tag in meta.elements})
    syntax = text(file_meta, "TransferSyntaxUID")
    if syntax in _DEFLATED:
        _walk_deflated(file, position, walks)
    else:
        by_first_group = {b"\x08\0": True, b"\0\x08": False}
        little = by_first_group.get(data[position : position + 2], syntax != uid.ExplicitVRBigEndian)
        walks.append(Walk(data, little))
        walks[-1].run(position)
    walk = walks[-1]
    if not walk.elements:
        raise CutShort
    if syntax in _TOLD_BY_THE_BYTES:
        found = uid.ImplicitVRLittleEndian if walk.implicit else uid.ExplicitVRLittleEndian
        file_meta.add_new("TransferSyntaxUID", "UI", found if walk.little else uid.ExplicitVRBigEndian)
    header = _dataset(walk)
    header.file_meta = file_meta
    if syntax not in _DEFLATED:
        return Layout(header, walk.pixels, None)
    if walk.pixels:
        _refuse_bomb(header, walk.pixels)
    return Layout(header, walk.pixels, position)


def _dataset(walk: Walk) -> Dataset:
    header = Header(walk.elements)  # type: ignore[arg-type]
    declared = text(header, "SpecificCharacterSet")
    try:
        encodings = convert_encodings(declared.split("\\")) if declared else [default_encoding]
    except (LookupError, ValueError):
        encodings = [default_encoding]
    header.set_original_encoding(walk.implicit, walk.little, encodings)
    return header


def _walk_deflated(file: BinaryIO, start: int, walks: list[Walk]) -> None:
    """Inflate little more than the header."""
    for most in (1 << 15, 1 << 20, limits.HEADER_BYTES):
        data, complete = _inflate(file, start, most)
        walks.append(walk := Walk(data))
        try:
            walk.run(0)
        except CutShort:
            if complete:
                raise
        else:
            if complete or walk.pixels:
                return
    raise Refusal(f"The deflated header inflates to more than {limits.HEADER_BYTES >> 20} MB.")


def _inflate(file: BinaryIO, start: int, most: int) -> tuple[bytes, bool]:
    """Up to `most` inflated bytes, and whether there are no more."""
    file.seek(start)
    stream, parts = zlib.decompressobj(-zlib.MAX_WBITS), []
    try:
        while most and not stream.eof and (chunk := file.read(1 << 16)):
            parts.append(stream.decompress(chunk, most))
            most -= len(parts[-1])
    except zlib.error as error:
        raise DamagedImage("The deflated stream is damaged.") from error
    return b"".join(parts), most > 0


def _refuse_bomb(header: Dataset, pixels: PixelElement) -> None:
    needed = integer(header, "BitsAllocated") / 8
    for keyword in ("Rows", "Columns", "SamplesPerPixel", "NumberOfFrames"):
        needed *= max(1, integer(header, keyword))
    if pixels.length == UNDEFINED:
        raise DamagedImage("The deflated object's pixel data has no length.")
    if pixels.length > min(needed + limits.BULK_BYTES, limits.OBJECT_BYTES):
        raise Refusal(_BOMB)
