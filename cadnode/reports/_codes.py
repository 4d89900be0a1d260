"""The coded concepts of PS3.16 that the results use, and our few private ones."""

from typing import NamedTuple

from cadnode.sdk import Code

PRIVATE_SCHEME = "99CADNODE"


class Concept(NamedTuple):
    value: str
    scheme: str
    meaning: str

    @classmethod
    def of(cls, code: Code) -> "Concept":
        return cls(code.value, code.scheme, code.meaning)


def _dcm(value: int, meaning: str) -> Concept:
    return Concept(str(value), "DCM", meaning)


def _sct(value: int, meaning: str) -> Concept:
    return Concept(str(value), "SCT", meaning)


# Units
MILLIMETER = Concept("mm", "UCUM", "millimeter")
PERCENT = Concept("%", "UCUM", "Percent")
NO_UNITS = Concept("1", "UCUM", "no units")
COUNT = Concept("{count}", "UCUM", "count")
ARBITRARY_UNIT = Concept("[arb'U]", "UCUM", "arbitrary unit")

# Anatomy and findings
BREAST = _sct(76752008, "Breast")
FINDING = _dcm(121071, "Finding")
LATERALITY = _sct(272741003, "Laterality")
SIDES = {"L": _sct(7771000, "Left"), "R": _sct(24028007, "Right"), "B": _sct(51440002, "Bilateral")}
BREASTS = {
    "L": _sct(80248007, "Left breast"),
    "R": _sct(73056007, "Right breast"),
    "B": _sct(63762007, "Both breasts"),
}
VIEWS = {
    "CC": _sct(399162004, "cranio-caudal"),
    "MLO": _sct(399368009, "medio-lateral oblique"),
    "ML": _sct(399260004, "medial-lateral"),
    "LM": _sct(399352003, "latero-medial"),
    "LMO": _sct(399099002, "latero-medial oblique"),
    "FB": _sct(399196006, "caudo-cranial"),
    "SIO": _sct(399188001, "superolateral to inferomedial oblique"),
    "ISO": _sct(441555000, "inferomedial to superolateral oblique"),
    "XCCL": _sct(399192008, "cranio-caudal exaggerated laterally"),
    "XCCM": _sct(399101009, "cranio-caudal exaggerated medially"),
}
CALCIFICATION_CLUSTER = _sct(129769006, "Calcification Cluster")
INDIVIDUAL_CALCIFICATION = _sct(129770007, "Individual Calcification")
CERTAINTY_OF_FINDING = _dcm(111012, "Certainty of Finding")
NUMBER_OF_CALCIFICATIONS = _dcm(111038, "Number of calcifications")

# Any report
LANGUAGE = _dcm(121049, "Language of Content Item and Descendants")
ENGLISH = Concept("en", "RFC5646", "English")
OBSERVER_TYPE = _dcm(121005, "Observer Type")
PERSON = _dcm(121006, "Person")
DEVICE = _dcm(121007, "Device")
PERSON_OBSERVER_NAME = _dcm(121008, "Person Observer Name")
DEVICE_OBSERVER_UID = _dcm(121012, "Device Observer UID")
DEVICE_OBSERVER_NAME = _dcm(121013, "Device Observer Name")
ALGORITHM_NAME = _dcm(111001, "Algorithm Name")
ALGORITHM_VERSION = _dcm(111003, "Algorithm Version")
ALGORITHM_PARAMETERS = _dcm(111002, "Algorithm Parameters")
IMAGE_LIBRARY = _dcm(111028, "Image Library")
COMMENT = _dcm(121106, "Comment")
PROCESSING_EQUIPMENT = _dcm(109102, "Processing Equipment")

# Mammography CAD report, TID 4000
MAMMOGRAPHY_CAD_REPORT = _dcm(111036, "Mammography CAD Report")
IMAGE_LATERALITY = _dcm(111027, "Image Laterality")
IMAGE_VIEW = _dcm(111031, "Image View")
ORIENTATION_ROW = _dcm(111044, "Patient Orientation Row")
ORIENTATION_COLUMN = _dcm(111043, "Patient Orientation Column")
STUDY_DATE = _dcm(111060, "Study Date")
STUDY_TIME = _dcm(111061, "Study Time")
CONTENT_DATE = _dcm(111018, "Content Date")
CONTENT_TIME = _dcm(111019, "Content Time")
HORIZONTAL_SPACING = _dcm(111026, "Horizontal Pixel Spacing")
VERTICAL_SPACING = _dcm(111066, "Vertical Pixel Spacing")
FINDINGS_SUMMARY = _dcm(111017, "CAD Processing and Findings Summary")
ALL_WITHOUT_FINDINGS = _dcm(111241, "All algorithms succeeded; without findings")
ALL_WITH_FINDINGS = _dcm(111242, "All algorithms succeeded; with findings")
SOME_WITHOUT_FINDINGS = _dcm(111243, "Not all algorithms succeeded; without findings")
SOME_WITH_FINDINGS = _dcm(111244, "Not all algorithms succeeded; with findings")
NONE_SUCCEEDED = _dcm(111245, "No algorithms succeeded; without findings")
IMPRESSION_DESCRIPTION = _dcm(111033, "Impression Description")
INDIVIDUAL_IMPRESSION = _dcm(111034, "Individual Impression/Recommendation")
SINGLE_IMAGE_FINDING = _dcm(111059, "Single Image Finding")
RENDERING_INTENT = _dcm(111056, "Rendering Intent")
PRESENTATION_REQUIRED = _dcm(111150, "Presentation Required: Rendering device is expected to present")
PRESENTATION_OPTIONAL = _dcm(111151, "Presentation Optional: Rendering device may present")
OPERATING_POINT = _dcm(111071, "CAD Operating Point")
MAXIMUM_OPERATING_POINT = _dcm(111072, "Maximum CAD Operating Point")
RECOMMENDED_OPERATING_POINT = _dcm(111092, "Recommended CAD Operating Point")
FROM_ONE = Concept("{1:n}", "UCUM", "range: 1:n")
FROM_ZERO = Concept("{0:n}", "UCUM", "range:0:n")
CENTER = _dcm(111010, "Center")
OUTLINE = _dcm(111041, "Outline")
SUMMARY_OF_DETECTIONS = _dcm(111064, "Summary of Detections")
SUMMARY_OF_ANALYSES = _dcm(111065, "Summary of Analyses")
SUCCESSFUL_DETECTIONS = _dcm(111063, "Successful Detections")
FAILED_DETECTIONS = _dcm(111025, "Failed Detections")
DETECTION_PERFORMED = _dcm(111022, "Detection Performed")
SUCCEEDED = _dcm(111222, "Succeeded")
PARTIALLY_SUCCEEDED = _dcm(111223, "Partially Succeeded")
FAILED = _dcm(111224, "Failed")
NOT_ATTEMPTED = _dcm(111225, "Not Attempted")

# Measurement report, TID 1500
IMAGING_MEASUREMENT_REPORT = _dcm(126000, "Imaging Measurement Report")
PROCEDURE_REPORTED = _dcm(121058, "Procedure reported")
IMAGING_PROCEDURE = _sct(363679005, "Imaging procedure")
IMAGE_LIBRARY_GROUP = _dcm(126200, "Image Library Group")
IMAGING_MEASUREMENTS = _dcm(126010, "Imaging Measurements")
MEASUREMENT_GROUP = _dcm(125007, "Measurement Group")
TRACKING_IDENTIFIER = _dcm(112039, "Tracking Identifier")
TRACKING_UID = _dcm(112040, "Tracking Unique Identifier")
IMAGE_REGION = _dcm(111030, "Image Region")
SOURCE_OF_MEASUREMENT = _dcm(121112, "Source of Measurement")
PROBABILITY = _dcm(122157, "Probability")
QUALITATIVE_EVALUATIONS = Concept("C0034375", "UMLS", "Qualitative Evaluations")
OUTCOME = Concept("outcome", PRIVATE_SCHEME, "Outcome of analysis")
CALIBRATION = Concept("calibration", PRIVATE_SCHEME, "Calibration")
CALIBRATED = Concept("calibrated", PRIVATE_SCHEME, "Calibrated")
UNCALIBRATED = Concept("uncalibrated", PRIVATE_SCHEME, "Uncalibrated")

# Segmentation
ANATOMICAL_STRUCTURE = _sct(91723000, "Anatomical Structure")
ABNORMAL_STRUCTURE = _sct(49755003, "Morphologically Abnormal Structure")
SEGMENTATION = _dcm(113076, "Segmentation")
SOURCE_IMAGE = _dcm(121322, "Source image for image processing operation")

# Rejection note, TID 2010
REJECTED_FOR_SAFETY = _dcm(113037, "Rejected for Patient Safety Reasons")
KEY_OBJECT_DESCRIPTION = _dcm(113012, "Key Object Description")
