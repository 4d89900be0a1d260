"""Small, valid DICOM images. A keyword sets that attribute; None removes it."""

import warnings
from pathlib import Path

import numpy as np
from pydicom import Dataset, config, uid
from pydicom.dataset import FileMetaDataset


def code(value, scheme, meaning):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return item


def breast(rows=128, columns=96, spot=(30, 50), seed=0):
    """12-bit pixels: a noisy half ellipse against the left edge, with one bright blob at `spot` (x, y)."""
    y, x = np.mgrid[:rows, :columns]
    depth = 1 - (x / (0.8 * columns)) ** 2 - ((y - rows / 2) / (0.45 * rows)) ** 2
    pixels = np.where(depth > 0, 900 + 1200 * np.sqrt(depth.clip(0)), 0)
    pixels += (depth > 0) * np.random.default_rng(seed).normal(0, 15, pixels.shape)
    if spot is not None:
        pixels += 1800 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / 8)
    return pixels.clip(0, 4095).astype(np.uint16)


def colors(rows=96, columns=128):
    """Smooth, warm RGB pixels that differ in every direction."""
    y, x = np.mgrid[:rows, :columns]
    planes = [150 + 90 * x / columns, 100 + 80 * y / rows, 140 - 60 * (x + y) / (rows + columns)]
    return np.dstack(planes).astype(np.uint8)


def mammogram(pixels=None, **attributes):
    """A left CC view For Presentation, in a study of its own unless StudyInstanceUID is given."""
    pixels = breast() if pixels is None else pixels
    ds = _image(pixels, uid.DigitalMammographyXRayImageStorageForPresentation, "MG")
    bits = 8 if pixels.itemsize == 1 else 12
    view = code("399162004", "SCT", "cranio-caudal")
    view.ViewModifierCodeSequence = []
    standard = {
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsStored": bits,
        "PresentationIntentType": "FOR PRESENTATION",
        "PresentationLUTShape": "IDENTITY",
        "PixelIntensityRelationship": "LOG",
        "PixelIntensityRelationshipSign": -1,
        "RescaleIntercept": "0",
        "RescaleSlope": "1",
        "RescaleType": "US",
        "WindowCenter": str(2 ** (bits - 1)),
        "WindowWidth": str(2**bits),
        "BurnedInAnnotation": "NO",
        "ImagerPixelSpacing": ["0.1", "0.1"],
        "DetectorType": "DIRECT",
        "PositionerType": "MAMMOGRAPHIC",
        "ImageLaterality": "L",
        "ViewPosition": "CC",
        "ViewCodeSequence": [view],
        "PatientOrientation": ["A", "R"],
        "OrganExposed": "BREAST",
        "BodyPartExamined": "BREAST",
        "BreastImplantPresent": "NO",
        "AnatomicRegionSequence": [code("76752008", "SCT", "Breast")],
    }
    return _with(ds, standard | attributes)


def photograph(pixels=None, **attributes):
    """An RGB VL Photographic image, in a study of its own unless StudyInstanceUID is given."""
    ds = _image(colors() if pixels is None else pixels, uid.VLPhotographicImageStorage, "XC")
    standard = {
        "PhotometricInterpretation": "RGB",
        "PlanarConfiguration": 0,
        "BitsStored": 8,
        "PatientOrientation": ["L", "F"],
        "BodyPartExamined": "CHEST",
    }
    return _with(ds, standard | attributes)


def save(ds, path):
    """Write a DICOM file in the dataset's transfer syntax, making its folder. Returns the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with config.disable_value_validation(), warnings.catch_warnings(action="ignore"):
        ds.save_as(path, enforce_file_format=True)
    return path


def _image(pixels, sop_class, modality):
    ds = Dataset()
    ds.file_meta = FileMetaDataset()
    ds.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    ds.SOPClassUID, ds.Modality = sop_class, modality
    ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SOPInstanceUID = (uid.generate_uid(None) for _ in range(3))
    ds.PatientName, ds.PatientID = "Test^Phantom", "PHANTOM-1"
    ds.PatientBirthDate, ds.PatientSex = "19700101", "F"
    ds.StudyDate = ds.ContentDate = "20240102"
    ds.StudyTime = ds.ContentTime = "093000"
    ds.StudyID, ds.AccessionNumber, ds.ReferringPhysicianName = "1", "A1", ""
    ds.SeriesNumber = ds.InstanceNumber = 1
    ds.Manufacturer = "Test"
    ds.ImageType = ["ORIGINAL", "PRIMARY", ""] if modality == "MG" else ["ORIGINAL", "PRIMARY"]
    ds.LossyImageCompression = "00"
    ds.AcquisitionContextSequence = []
    ds.Rows, ds.Columns = pixels.shape[:2]
    ds.SamplesPerPixel = 3 if pixels.ndim == 3 else 1
    ds.BitsAllocated = 8 * pixels.itemsize
    ds.PixelRepresentation = int(pixels.dtype.kind == "i")
    data = pixels.tobytes()
    ds.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", data + b"\0" * (len(data) % 2))
    return ds


def _with(ds, attributes):
    if attributes.get("BitsStored"):
        attributes = {"HighBit": attributes["BitsStored"] - 1} | attributes
    # Hospitals send invalid values, so tests may build them.
    with config.disable_value_validation(), warnings.catch_warnings(action="ignore"):
        for keyword, value in attributes.items():
            if keyword in ds:
                delattr(ds, keyword)
            if value is not None:
                setattr(ds, keyword, value)
    ds.file_meta.MediaStorageSOPClassUID = ds.get("SOPClassUID", uid.SecondaryCaptureImageStorage)
    return ds
