"""A phantom as a VL Photographic Image, for the demo and for tests."""

from pathlib import Path

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, VLPhotographicImageStorage, generate_uid

from cadnode_cosmesis.inference.locating.views import Pixels
from cadnode_cosmesis.phantoms import render_phantom

_SEED = 900_024  # a patient whose two sides plainly differ
_EMPTY = ("PatientBirthDate", "ReferringPhysicianName", "PatientOrientation", "AcquisitionContextSequence")


def photograph_dataset(rgb: Pixels, name: str) -> Dataset:
    """The same name gives the same UIDs."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID = VLPhotographicImageStorage
    for level in ("Study", "Series", "SOP"):
        setattr(dataset, f"{level}InstanceUID", generate_uid(entropy_srcs=["cosmesis", name, level]))
    for keyword in _EMPTY:
        setattr(dataset, keyword, None)
    dataset.PatientName, dataset.PatientID, dataset.PatientSex = "Test^Torso", "PHANTOM-TORSO", "F"
    dataset.StudyDate, dataset.StudyTime = "20240101", "120000"
    dataset.StudyID, dataset.AccessionNumber = "1", "PHANTOM2"
    dataset.StudyDescription = "Cosmesis phantom"
    dataset.SeriesDescription = "Frontal photograph (generated)"
    dataset.Modality, dataset.Manufacturer = "XC", "cadnode"
    dataset.BodyPartExamined, dataset.ImageLaterality = "BREAST", "B"
    dataset.SeriesNumber = dataset.InstanceNumber = 1
    dataset.ImageType = ["ORIGINAL", "PRIMARY"]
    dataset.LossyImageCompression = "00"
    dataset.set_pixel_data(rgb, "RGB", 8, generate_instance_uid=False)
    return dataset


def write_demo_photograph(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "torso.dcm"
    phantom = render_phantom(_SEED, "sculpted", 768, aspect=1.1)
    photograph_dataset(phantom.rgb, "demo").save_as(path, enforce_file_format=True)
    return path
