import pytest

from cadnode.sdk import shipped_model
from cadnode_cosmesis.inference.locating import Locator
from cadnode_cosmesis.phantoms import render_phantom


@pytest.fixture(scope="session")
def shipped_locator():
    return shipped_model("cosmesis") / "locator"


@pytest.fixture(scope="session")
def locator(shipped_locator):
    return Locator.load(shipped_locator)


@pytest.fixture(scope="session")
def torso():
    """A patient whom the shipped locator was not trained on."""
    return render_phantom(90_001, "painted", 640, aspect=1.0)
