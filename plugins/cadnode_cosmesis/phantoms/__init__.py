"""Synthetic clinical photographs of adult torsos, with exact landmarks and known grades."""

from cadnode_cosmesis.phantoms.patient import SKIN_TONES
from cadnode_cosmesis.phantoms.phantom import RENDERERS, Phantom, render_phantom

__all__ = ["RENDERERS", "SKIN_TONES", "Phantom", "render_phantom"]
