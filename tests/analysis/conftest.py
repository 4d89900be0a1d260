import pytest

from cadnode.analysis.hashes import file_sha256
from cadnode.analysis.pool import WorkerPool
from cadnode.analysis.runner import Input, Job
from support.images import save
from support.plugins import installed


@pytest.fixture(scope="module", autouse=True)
def probe():
    with installed():
        yield


@pytest.fixture(scope="module")
def pool(probe):
    with WorkerPool(1, seconds=60, memory_mb=600) as pool:
        yield pool


@pytest.fixture
def job_of(tmp_path):
    def make(*datasets, model_dir=None, **settings):
        paths = [save(ds, tmp_path / "in" / ds.SOPInstanceUID) for ds in datasets]
        inputs = tuple(Input(path, path.name, file_sha256(path), None) for path in paths)
        return Job("probe", model_dir, settings, datasets[0].StudyInstanceUID, inputs)

    return make
