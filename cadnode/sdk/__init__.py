"""All that a plugin may import. See docs/plugins.md."""

from cadnode.imaging.errors import DamagedImage, NotAnImage, Refusal
from cadnode.imaging.image import Image, open_image
from cadnode.sdk._check import check_plugin
from cadnode.sdk._description import ImageKind, PluginInfo, PluginSettings, shipped_model
from cadnode.sdk._findings import (
    Calcification,
    Cluster,
    Code,
    Evidence,
    Findings,
    Measurement,
    Point,
    Region,
    Scale,
    Score,
)
from cadnode.sdk._hookspecs import Demo, TrainingCase, hookimpl
from cadnode.sdk._study import Study
from cadnode.sdk._tables import InputError, Row, read_table

__all__ = [
    "Calcification",
    "Cluster",
    "Code",
    "DamagedImage",
    "Demo",
    "Evidence",
    "Findings",
    "Image",
    "ImageKind",
    "InputError",
    "Measurement",
    "NotAnImage",
    "PluginInfo",
    "PluginSettings",
    "Point",
    "Refusal",
    "Region",
    "Row",
    "Scale",
    "Score",
    "Study",
    "TrainingCase",
    "check_plugin",
    "hookimpl",
    "open_image",
    "read_table",
    "shipped_model",
]
