import io
import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest
from PIL import ExifTags, ImageCms, ImageOps
from pydicom import uid
from pydicom.pixels import convert_color_space

from cadnode.sdk import DamagedImage, Refusal
from support.encodings import encoded
from support.images import breast, colors, photograph

RGB = colors()
YBR = convert_color_space(RGB, "RGB", "YBR_FULL")


def distance(image, expected=RGB):
    pixels = image.rgb()
    assert (pixels.dtype, pixels.shape, image.is_color) == (np.uint8, expected.shape, True)
    assert pixels.flags.writeable and pixels.flags.c_contiguous
    return np.abs(pixels - expected.astype(int)).max()


def picture(pixels, kind, mode=None, **options):
    made = PIL.Image.fromarray(pixels)
    (made.convert(mode) if mode else made).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def adobe_rgb():
    """The test colours in Adobe RGB, and that profile."""
    profile = bytes(imagecodecs.cms_profile("adobergb"))
    spaces = ImageCms.createProfile("sRGB"), ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return np.asarray(ImageCms.profileToProfile(PIL.Image.fromarray(RGB), *spaces)), profile


def test_planar_and_secondary_capture(opened):
    planar = photograph(PlanarConfiguration=1, PixelData=RGB.transpose(2, 0, 1).tobytes())
    assert distance(opened(planar)) == 0
    assert distance(opened(photograph(SOPClassUID=uid.SecondaryCaptureImageStorage))) == 0


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless])
def test_ybr_full(opened, syntax):
    ds = encoded(photograph(YBR), syntax)
    ds.PhotometricInterpretation = "YBR_FULL"
    assert distance(opened(ds)) <= 1


def test_ybr_full_422_native_and_as_jpeg(opened):
    packed = np.dstack([YBR[:, 0::2, 0], YBR[:, 1::2, 0], YBR[:, 0::2, 1], YBR[:, 0::2, 2]])
    assert (
        distance(opened(photograph(PhotometricInterpretation="YBR_FULL_422", PixelData=packed.tobytes())))
        <= 3
    )
    jpeg = encoded(photograph(), uid.JPEGBaseline8Bit)
    assert distance(opened(jpeg)) <= 5
    jpeg.PhotometricInterpretation = "RGB"  # as careless wrappers leave it
    assert distance(opened(jpeg)) <= 5


def test_sixteen_bit_color(opened):
    assert distance(opened(photograph(RGB.astype("u2") * 257, BitsStored=16))) == 0


@pytest.mark.parametrize(
    ("bits", "word", "scale"), [(16, "<u2", 257), (16, "<u2", 256), (16, "<u2", 1), (8, "u1", 1)]
)
def test_palette(opened, bits, word, scale):
    indexed = PIL.Image.fromarray(RGB).quantize(256)
    ds = photograph(np.asarray(indexed), PhotometricInterpretation="PALETTE COLOR", PlanarConfiguration=None)
    for name, entries in zip(
        ("Red", "Green", "Blue"), np.reshape(indexed.getpalette(), (-1, 3)).T, strict=True
    ):
        ds.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        ds.add_new(f"{name}PaletteColorLookupTableData", "OW", (entries * scale).astype(word).tobytes())
    assert distance(opened(ds), np.asarray(indexed.convert("RGB"))) == 0
    del ds.BluePaletteColorLookupTableData
    with pytest.raises(DamagedImage, match="palette"):
        opened(ds).rgb()


def test_an_icc_profile_is_applied(opened):
    pixels, profile = adobe_rgb()
    assert distance(opened(photograph(pixels))) > 10
    assert distance(opened(photograph(pixels, ICCProfile=profile))) <= 2
    assert distance(opened(picture(pixels, "PNG", icc_profile=profile))) <= 2
    assert distance(opened(picture(pixels, "JPEG", icc_profile=profile, quality=98))) <= 6


def test_saturated_colors_convert_as_littlecms_converts_them(opened):
    pixels, profile = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="u1"), adobe_rgb()[1]
    spaces = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    expected = np.asarray(ImageCms.profileToProfile(PIL.Image.fromarray(pixels), *spaces))
    assert distance(opened(photograph(pixels, ICCProfile=profile)), expected) <= 2


def test_an_srgb_or_broken_profile_changes_nothing(opened):
    for profile in (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"no profile"):
        assert distance(opened(photograph(ICCProfile=profile))) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_phones_picture_is_upright_and_its_exif_goes_nowhere(opened, kind, orientation):
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = orientation, "SECRET"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    data = picture(RGB, kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))))
    image = opened(data)
    assert b"SECRET" in data and "SECRET" not in str(image.header)
    assert image.shape == upright.shape[:2]
    assert distance(image, upright) == 0
    assert image.is_lossy == (kind == "JPEG")


def test_a_plain_picture_is_a_secondary_capture_named_by_its_bytes(opened):
    first, again, other = (opened(picture(pixels, "PNG")) for pixels in (RGB, RGB, YBR))
    assert (first.is_plain, first.modality, first.sop_class_uid) == (
        True,
        "OT",
        uid.SecondaryCaptureImageStorage,
    )
    assert first.header == again.header
    uids = {first.study_uid, first.sop_instance_uid, other.study_uid, other.sop_instance_uid}
    assert len(uids) == 4 and all(uid.UID(value).is_valid for value in uids)
    assert first.spacing_mm is None


@pytest.mark.parametrize("mode", ["L", "LA", "P", "16 bits"])
def test_grey_pictures(opened, mode):
    eight = (breast() >> 4).astype(np.uint8)
    image = opened(
        picture(eight.astype("u2") * 257, "PNG") if mode == "16 bits" else picture(eight, "PNG", mode), 0.2
    )
    assert (image.is_color, image.spacing_mm) == (False, (0.2, 0.2))
    assert np.array_equal(image.gray(), eight / np.float32(255))


def test_a_grey_picture_saved_as_rgb_gives_the_same_gray(opened):
    eight = (breast() >> 4).astype(np.uint8)
    assert np.array_equal(opened(picture(eight, "PNG", "RGB")).gray(), eight / np.float32(255))


def test_alpha_cmyk_progressive_and_trailing_data(opened):
    assert distance(opened(picture(RGB, "PNG", "RGBA"))) == 0
    assert distance(opened(picture(RGB, "JPEG", "CMYK", quality=98))) <= 5
    assert (
        distance(opened(picture(RGB, "JPEG", progressive=True, quality=98) + b"a motion photo's video")) <= 5
    )
    assert distance(opened(picture(RGB, "JPEG", exif=b"Exif\0\0broken", quality=98))) <= 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("kept", [20, -100])
def test_a_truncated_picture_fails(opened, kind, kept):
    with pytest.raises(DamagedImage):
        opened(picture(RGB, kind)[:kept]).rgb()


def test_a_png_that_claims_gigapixels_is_refused(opened):
    data = bytearray(picture(RGB, "PNG"))
    data[16:24] = struct.pack(">LL", 60000, 60000)
    data[29:33] = struct.pack(">L", zlib.crc32(data[12:29]))
    with pytest.raises(Refusal, match="150 megapixels"):
        opened(bytes(data)).rgb()
