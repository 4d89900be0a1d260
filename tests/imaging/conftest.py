import itertools

import pytest

from cadnode.sdk import open_image
from support.images import save


@pytest.fixture
def opened(tmp_path):
    """Saves a dataset, or bytes, and opens the file."""
    numbers = itertools.count()

    def open_saved(content, spacing_mm=None):
        path = tmp_path / f"image{next(numbers)}"
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            save(content, path)
        return open_image(path, spacing_mm)

    return open_saved
