"""The first frame of a file, decoded within the limits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, get_frame

from cadnode.imaging import codecs, limits
from cadnode.imaging.attributes import integer, term, text, values
from cadnode.imaging.elements import PIXEL_DATA, UNDEFINED
from cadnode.imaging.errors import DamagedImage, Refusal
from cadnode.imaging.header import read_layout, read_pixel_data
from cadnode.imaging.plain import plain_pixels

_GRAY = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_COLOR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_ICT", "YBR_RCT")


@dataclass(frozen=True)
class Frame:
    words: NDArray[Any]
    """Rows x columns (x 3), unsigned, of 8 or 16 bits."""
    photometric: str
    bits: int
    """How many bits of a word hold the value."""
    shift: int = 0
    """How many bits lie below them."""
    signed: bool = False
    profile: bytes | None = None

    def stored_values(self) -> NDArray[np.int64]:
        """The value of every possible word. The bits around it may hold an overlay."""
        value = (np.arange(1 << 8 * self.words.itemsize, dtype=np.int64) >> self.shift) & (
            (1 << self.bits) - 1
        )
        return value - ((value >> (self.bits - 1)) << self.bits) if self.signed else value


def read_frame(path: Path, header: Dataset, is_plain: bool) -> Frame:
    rows, columns = integer(header, "Rows"), integer(header, "Columns")
    if rows * columns > limits.PIXELS:
        raise Refusal(
            f"The image has {columns} × {rows} pixels, more than {limits.PIXELS // 10**6} megapixels."
        )
    if min(rows, columns) < 1:
        raise DamagedImage("The header gives the image no size.")
    try:
        if is_plain:
            words, profile = plain_pixels(path)
            frame = Frame(
                words, term(header, "PhotometricInterpretation"), 8 * words.itemsize, profile=profile
            )
        else:
            frame = _dicom_frame(path)
    except (Refusal, DamagedImage, MemoryError):
        raise
    except Exception as error:  # each decoder has exceptions of its own
        raise DamagedImage(f"The pixel data cannot be decoded: {error}") from error
    if frame.words.shape[:2] != (rows, columns):
        raise DamagedImage("The pixel data is not of the size that the header gives.")
    return frame


def _dicom_frame(path: Path) -> Frame:
    layout = read_layout(path)
    header, pixels = layout.header, layout.pixels
    if pixels is None:
        raise DamagedImage("The image has no pixel data.")
    if pixels.tag != PIXEL_DATA:
        raise Refusal("The pixels are floating-point numbers, which cadnode does not read.")
    form, syntax = _format(header), uid.UID(text(header.file_meta, "TransferSyntaxUID"))
    bits = integer(header, "BitsStored") or 8 * form.word_bytes
    if not 1 <= bits <= 8 * form.word_bytes:
        raise DamagedImage(f"The header says that {bits} bits are stored in {8 * form.word_bytes}.")
    frames = max(1, integer(header, "NumberOfFrames"))
    if syntax in codecs.NATIVE:
        if pixels.length == UNDEFINED:
            raise DamagedImage("The pixel data is compressed, but the transfer syntax says that it is not.")
        if frames == 1 and pixels.length >= form.size + form.size // form.rows + 2:
            raise DamagedImage("The pixel data holds more than the rows and columns that the header gives.")
        data = read_pixel_data(path, layout, min(pixels.length, form.size + form.size % 2))
        words, photometric = codecs.native(data, form, syntax == uid.ExplicitVRBigEndian, pixels.vr)
    elif syntax in codecs.DECODERS:
        # No frame compresses to twice its size, so the rest of a long loop of frames stays unread.
        data = read_pixel_data(
            path, layout, 4 * form.size + limits.BULK_BYTES if frames == 1 else pixels.length
        )
        if frames == 1:
            _offset_table, *fragments = generate_fragments(data)
            stream = b"".join(fragments)
        else:
            stream = get_frame(data, 0, number_of_frames=frames)
        words, photometric = codecs.DECODERS[syntax](stream, form)
    else:
        raise Refusal(f"The pixels are in a transfer syntax that cadnode does not read: {syntax.name}.")
    if words.itemsize > 2:
        raise DamagedImage("The pixel data has more bits than the header gives.")
    if words.itemsize < form.word_bytes and words.dtype.kind == "i":
        words = words.astype(np.int16)
    words = words.view(f"u{words.itemsize}")
    bits = min(bits, 8 * words.itemsize)
    shift = integer(header, "HighBit") + 1 - bits
    if not 0 < shift <= 8 * words.itemsize - bits or (
        syntax not in codecs.NATIVE and not words.max() >> bits
    ):
        shift = 0
    profile = next((value for value in values(header, "ICCProfile") if isinstance(value, bytes)), None)
    return Frame(words, photometric, bits, shift, integer(header, "PixelRepresentation") == 1, profile)


def _format(header: Dataset) -> codecs.Format:
    samples, allocated = integer(header, "SamplesPerPixel", 1), integer(header, "BitsAllocated")
    photometric = term(header, "PhotometricInterpretation")
    if allocated in (1, 32, 64):
        raise Refusal(f"The pixels have {allocated} bits; cadnode reads 8 to 16.")
    if allocated not in (8, 16):
        raise DamagedImage("The header gives no valid Bits Allocated.")
    if photometric not in {1: _GRAY, 3: _COLOR}.get(samples, ()):
        raise DamagedImage(
            f"The Photometric Interpretation {photometric[:16]!r} does not go with {samples} samples a pixel."
        )
    planar = integer(header, "PlanarConfiguration") == 1
    return codecs.Format(
        integer(header, "Rows"), integer(header, "Columns"), samples, allocated // 8, photometric, planar
    )
