"""Seeded damage to headers and pixel streams. The same seed gives the same bytes."""

import io
import random
import struct
import tempfile
import warnings
from pathlib import Path

from pydicom import DataElement, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.encaps import generate_fragments

from support.encodings import LOSSLESS, LOSSY, NATIVE, encoded, with_stream
from support.images import breast, mammogram, photograph, save

_SYNTAXES = (*LOSSLESS, *LOSSY)
_IDENTITY = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "Modality")
_EXTRA = (
    "NumberOfFrames PixelSpacing PixelPaddingValue PixelPaddingRangeLimit VOILUTFunction VOILUTSequence "
    "ModalityLUTSequence SpecificCharacterSet Laterality PlanarConfiguration ICCProfile"
)
_TEXTS = (
    "",
    " ",
    "0",
    "-1",
    "nan",
    "1e308",
    "1e-300",
    "0,1",
    "1\\2\\3",
    "../..",
    "=1+1",
    "<script>",
    "x" * 300,
    "É",
)
_NUMBERS = (0, 1, 2, 3, 7, 17, 64, 32768, 65535, [1, 2], None)


def damaged_dataset(seed, **attributes):
    """An image with bad values or a bad pixel stream, which can still be saved and sent.

    It keeps its modality, SOP class, and study and instance UIDs, and whatever `attributes` sets.
    """
    rng = random.Random(seed)
    ds = _sound(seed, rng, attributes)
    if rng.random() < 0.5:
        _damage_pixels(ds, rng)
        return ds
    keywords = [element.keyword for element in ds] + _EXTRA.split()
    keywords += 3 * [element.keyword for element in ds.group_dataset(0x28)]
    keywords = [keyword for keyword in keywords if keyword not in (*_IDENTITY, *attributes, "PixelData")]
    for keyword in rng.sample(keywords, rng.randint(1, 4)):
        _damage_attribute(ds, keyword, rng)
    return ds


def damaged_bytes(seed, **attributes):
    """A file like that, or one whose very bytes are flipped, cut, dropped or repeated anywhere."""
    rng = random.Random(f"bytes {seed}")
    if rng.random() < 0.5:
        return _bytes(damaged_dataset(seed, **attributes))
    data = _bytes(_sound(seed, rng, attributes))
    header_end = data.rfind(b"\xe0\x7f\x10\0")
    return mangle(data, rng, within=header_end + 24 if header_end > 0 and rng.random() < 0.8 else None)


def mangle(data, rng, within=None):
    """`data` with one kind of damage, somewhere in its first `within` bytes."""
    data = bytearray(data)
    span = min(within or len(data), len(data))
    at = rng.randrange(span)
    match rng.choice(["flip", "flip", "flip", "cut", "drop", "repeat", "length", "zero"]):
        case "flip":
            for _ in range(rng.randint(1, 6)):
                data[rng.randrange(span)] = rng.randrange(256)
        case "cut":
            del data[at:]
        case "drop":
            del data[at : at + rng.randint(1, 300)]
        case "repeat":
            data[at:at] = data[at : at + rng.randint(1, 300)]
        case "length":
            data[at : at + 4] = struct.pack("<L", rng.choice([0, 1, 0x7FFFFFFF, 0xFFFFFFFE, 0xFFFFFFFF]))
        case "zero":
            data[at : at + 64] = bytes(64)
    return bytes(data)


def stream_of(ds):
    return b"".join(list(generate_fragments(io.BytesIO(ds.PixelData)))[1:])


def _sound(seed, rng, attributes):
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
    attributes = {name: uid.generate_uid(entropy_srcs=[name, str(seed)]) for name in uids} | attributes
    syntax = rng.choice(_SYNTAXES)
    if syntax != uid.JPEGExtended12Bit and rng.random() < 0.15:
        return encoded(photograph(**{"Modality": "MG"} | attributes), syntax)
    pixels = (breast() >> 4).astype("u1") if syntax == uid.JPEGBaseline8Bit else breast()
    return encoded(mammogram(pixels, **attributes), syntax)


def _damage_pixels(ds, rng):
    if ds.file_meta.TransferSyntaxUID in NATIVE:
        data = mangle(ds.PixelData, rng)
        ds.PixelData = data + bytes(len(data) % 2)
    else:
        with_stream(ds, mangle(stream_of(ds), rng, within=rng.choice([120, None])).ljust(2, b"\0"))


def _damage_attribute(ds, keyword, rng):
    """Remove it, or give it a bad value, maybe under the wrong VR."""
    ds.pop(keyword, None)
    if keyword == "SpecificCharacterSet":
        vr, value = "CS", rng.choice(["ISO_IR 999", "UTF-8", "ISO_IR 192", "\\ISO 2022 IR 87", "GB18030"])
    elif rng.random() < 0.2:
        return
    elif rng.random() < (0.8 if dictionary_VR(keyword).startswith(("US", "SS")) else 0.1):
        vr, value = "US", rng.choice(_NUMBERS)
    else:
        vr, value = "LO", rng.choice(_TEXTS)
    ds.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))


def _bytes(ds):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        return save(ds, Path(folder, "image")).read_bytes()
