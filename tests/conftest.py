import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.postgres import Postgres
from support.tools import absent

# Tests run side by side; a thread pool in each would only get in the others' way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real, public data, which the project does not contain."""
    if not os.environ.get("CADNODE_DATA"):
        absent("CADNODE_DATA does not name a folder of real data")
    return Path(os.environ["CADNODE_DATA"])


@pytest.fixture(scope="session")
def postgres():
    """A running PostgreSQL, shared by the tests that do not stop it."""
    with Postgres() as server:
        yield server
