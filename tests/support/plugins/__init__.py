"""The test plugin `probe`, installed by a real entry point. See site/cadnode_probe for what it obeys."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from cadnode.analysis import plugins

SITE = Path(__file__).parent / "site"
MODEL = SITE / "cadnode_probe" / "model"


def environment(*sites):
    """The environment in which a subprocess finds `probe`, and the plugins in any further folders."""
    folders = [str(SITE), *map(str, sites), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}


@contextmanager
def installed(*sites):
    """Within this block, this process and the workers that it starts find them too."""
    folders = [str(SITE), *map(str, sites)]
    sys.path.extend(folders)
    plugins.forget()
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)
        plugins.forget()


def install(site, name, source, module=None):
    """Put a plugin of one module into the folder `site`, as pip would."""
    module = module or f"{name}_plugin"
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[cadnode]\n{name} = {module}\n")
    (site / f"{module}.py").write_text(source)
    return site
