import shlex

import pytest

from cadnode.cli.main import main
from support.plugins import installed


@pytest.fixture
def cadnode(monkeypatch, capsys, tmp_path):
    """Runs a command line in this process, in the test's folder. Returns what it printed."""

    def run(line, status=0):
        monkeypatch.setattr("sys.argv", ["cadnode", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = "".join(capsys.readouterr())
        assert ended.value.code == status, printed
        return printed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cadnode.cli.doctor.configure_logs", lambda *_: None)
    with installed():
        yield run
