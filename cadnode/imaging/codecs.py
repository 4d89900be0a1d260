"""One frame of pixel data as the words that were stored."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from cadnode.imaging.errors import DamagedImage
from cadnode.imaging.header import RETIRED_JPEG

_CUT_SHORT = "The pixel data is cut short."
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}


@dataclass(frozen=True)
class Format:
    """What the header says of a frame."""

    rows: int
    columns: int
    samples: int
    word_bytes: int
    photometric: str
    planar: bool

    @property
    def size(self) -> int:
        """Bytes without compression."""
        samples = 2 if self.photometric.endswith("_422") and self.samples == 3 else self.samples
        return self.rows * self.columns * samples * self.word_bytes


Decoded = tuple[NDArray[Any], str]
"""Rows x columns (x 3) words, and their photometric interpretation once decoded."""


def native(data: bytes, form: Format, big_endian: bool, vr: str | None) -> Decoded:
    if len(data) < form.size:
        raise DamagedImage(_CUT_SHORT)
    if big_endian and (form.word_bytes == 2 or vr == "OW"):
        data = np.frombuffer(data, ">u2", len(data) // 2).astype("<u2").tobytes()
    words = np.frombuffer(data, f"<u{form.word_bytes}", form.size // form.word_bytes)
    if form.samples == 3 and form.photometric.endswith("_422"):
        words = words.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]  # Y Y Cb Cr
        return words.reshape(form.rows, form.columns, 3), form.photometric
    return _arranged(words, form, form.planar), form.photometric


def _arranged(words: NDArray[Any], form: Format, planar: bool) -> NDArray[Any]:
    if form.samples == 1:
        return words.reshape(form.rows, form.columns)
    if planar:
        return np.dstack(list(words.reshape(3, form.rows, form.columns)))
    return words.reshape(form.rows, form.columns, 3)


def _rle(stream: bytes, form: Format) -> Decoded:
    count, *offsets = struct.unpack_from("<16L", stream)
    if count != form.samples * form.word_bytes:
        raise DamagedImage("The RLE stream disagrees with the header on the number of segments.")
    size = form.rows * form.columns
    planes = np.empty((form.samples, size, form.word_bytes), np.uint8)
    bounds = [*offsets[:count], len(stream)]
    for index in range(count):
        # Room for one more run, which some encoders add as padding.
        segment = imagecodecs.packbits_decode(stream[bounds[index] : bounds[index + 1]], out=size + 128)
        if len(segment) < size:
            raise DamagedImage(_CUT_SHORT)
        sample, byte = divmod(index, form.word_bytes)
        planes[sample, :, -1 - byte] = np.frombuffer(segment, np.uint8, size)
    return _arranged(planes.view(f"<u{form.word_bytes}"), form, planar=True), form.photometric


def _jpeg(stream: bytes, form: Format) -> Decoded:
    stream = _whole(stream)
    marker, precision, components, markers = _jpeg_frame(stream, form)
    options: dict[str, Any] = {}
    photometric = form.photometric
    if form.samples == 3 and marker == 0xC3:  # the lossless process converts no colours
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    elif form.samples == 3:
        # What the stream says of itself outranks the header, which converters often leave as it was.
        if components.upper() != b"RGB" and not markers & {0xE0, 0xEE}:
            options = {"colorspace": "RGB" if photometric == "RGB" else "YCbCr", "outcolorspace": "RGB"}
        photometric = "RGB"
    words = imagecodecs.jpeg8_decode(stream, **options)
    # libjpeg fills in mid-grey when the data runs out. A whole stream never reads what is appended to it.
    if (words[-1, -1] == 1 << (precision - 1)).all():
        longer = stream[:-2] + bytes(range(1, 255)) + _END_OF_IMAGE
        if not np.array_equal(words, imagecodecs.jpeg8_decode(longer, **options)):
            raise DamagedImage("A part of the pixel data is missing.")
    return words, photometric


def _jpeg_ls(stream: bytes, form: Format) -> Decoded:
    stream = _whole(stream)
    _jpeg_frame(stream, form)
    words = imagecodecs.jpegls_decode(stream)
    if words.ndim == 3 and words.shape[:2] != (form.rows, form.columns):
        words = np.dstack(list(words))
    return words, form.photometric


def _jpeg_2000(stream: bytes, form: Format) -> Decoded:
    stream = _whole(
        stream[max(0, stream.find(b"\xff\x4f\xff\x51")) :]
    )  # less a JP2 wrapper, which DICOM forbids
    right, bottom, left, top = struct.unpack_from(">4L", stream, 8)
    _same_size(form, bottom - top, right - left, struct.unpack_from(">H", stream, 40)[0])
    _whole_tiles(stream)
    # Also for HTJ2K: htj2k_decode is faster, but swallows a damaged block's error and returns wrong pixels.
    words = imagecodecs.jpeg2k_decode(stream)
    style = stream.find(b"\xff\x52")
    transformed = form.samples == 3 and (stream[style + 8] or form.photometric in ("YBR_ICT", "YBR_RCT"))
    return words, "RGB" if transformed else form.photometric


def _whole(stream: bytes) -> bytes:
    """The stream up to its last marker. Without that, decoders return wrong pixels and no error."""
    end = stream.rfind(_END_OF_IMAGE)
    if end < 0 or len(stream[end + 2 :].strip(b"\0\xff")) > 8:
        raise DamagedImage(_CUT_SHORT)
    return stream[: end + 2]


def _whole_tiles(stream: bytes) -> None:
    """The lengths of a JPEG 2000 stream's tile-parts must lead to its last marker."""
    position, end = 2, len(stream) - 2
    while position < end:
        marker, length, _tile, tile_length = struct.unpack_from(">3HL", stream, position)
        position += (tile_length or end - position) if marker == 0xFF90 else 2 + length
    if position != end:
        raise DamagedImage("A part of the pixel data is missing.")


def _jpeg_frame(stream: bytes, form: Format) -> tuple[int, int, bytes, set[int]]:
    """The frame's marker, precision and component IDs, and the markers before it."""
    position, seen = 2, set[int]()
    while position + 10 < len(stream) and stream[position] == 0xFF:
        marker = stream[position + 1]
        if marker in _START_OF_FRAME:
            precision, rows, columns, samples = struct.unpack_from(">BHHB", stream, position + 4)
            _same_size(form, rows, columns, samples)
            return marker, precision, stream[position + 10 : position + 19 : 3], seen
        seen.add(marker)
        position += 1 if marker == 0xFF else 2 + int.from_bytes(stream[position + 2 : position + 4])
    raise DamagedImage("The JPEG stream has no frame header.")


def _same_size(form: Format, rows: int, columns: int, samples: int) -> None:
    """Checked before decoding, since the decoder takes the memory that the stream asks for."""
    if (rows, columns, samples) != (form.rows, form.columns, form.samples):
        raise DamagedImage(
            f"The pixel data has {columns} × {rows} × {samples} samples, "
            f"but the header says {form.columns} × {form.rows} × {form.samples}."
        )


NATIVE = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
DECODERS: dict[str, Callable[[bytes, Format], Decoded]] = {
    uid.RLELossless: _rle,
    **dict.fromkeys((*uid.JPEGTransferSyntaxes, *RETIRED_JPEG), _jpeg),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), _jpeg_2000),
    **dict.fromkeys((uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), _jpeg_2000),
}
