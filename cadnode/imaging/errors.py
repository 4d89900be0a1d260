"""The ways in which a file falls short of being an image to analyse."""


class Refusal(Exception):
    """The image is of the right kind but unfit to judge. The message tells a physician why."""


class NotAnImage(Exception):
    """The file is neither a DICOM image nor a plain picture."""


class DamagedImage(Exception):
    """The file claims to be an image, but its header or pixels cannot be read."""
