"""Whether two files under one UID hold the same image. It decodes pixels, so it runs in a worker."""

import hashlib
from pathlib import Path

from cadnode.imaging.image import open_image


def fingerprint(path: Path) -> str:
    """A hash of all that an analysis depends on, alike in every lossless encoding."""
    image = open_image(path)
    pixels = image.rgb() if image.is_color else image.gray()
    facts = repr((pixels.shape, image.spacing_mm, image.laterality, image.view))
    return hashlib.sha256(facts.encode() + pixels.tobytes()).hexdigest()
