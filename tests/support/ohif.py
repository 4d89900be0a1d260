"""OHIF in a real browser, over an Orthanc."""

import json
import os
import subprocess
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from playwright.sync_api import sync_playwright

from support.tools import need

VERSION = "3.13.2"
_SOURCE = {
    "name": "orthanc",
    "qidoRoot": "/dicom-web",
    "wadoRoot": "/dicom-web",
    "imageRendering": "wadors",
    "thumbnailRendering": "wadors",
    "qidoSupportsIncludeField": True,
    "enableStudyLazyLoad": True,
    "omitQuotationForMultipartRequest": True,
    "bulkDataURI": {"enabled": True},
}
_CONFIG = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": _SOURCE,
        }
    ],
}
_BROWSER_OPTIONS = [
    "--use-gl=angle",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    # Nothing but loopback is reachable.
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def built_viewer():
    """The folder of OHIF's files, fetched with npm on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cadnode-tests")
    folder = cache / f"ohif-{VERSION}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            subprocess.run([need("npm"), "pack", "--silent", f"@ohif/app@{VERSION}"], cwd=scratch, check=True)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                archive.extractall(scratch, filter="data")
            Path(scratch, "package", "dist").rename(folder)
    return folder


class _Site(SimpleHTTPRequestHandler):
    """OHIF's files, with Orthanc's DICOMweb under the same origin."""

    def do_GET(self):
        if self.path.startswith("/dicom-web/"):
            headers = {name: self.headers[name] for name in ("Accept", "Host")}
            answer = self.server.pacs.get(self.path, headers=headers)
            return self._answer(answer.status_code, answer.headers.get("Content-Type", ""), answer.content)
        if self.path == "/app-config.js":
            return self._answer(200, "text/javascript", f"window.config = {json.dumps(_CONFIG)};".encode())
        if not Path(self.translate_path(self.path)).is_file():
            self.path = "/index.html"
        return super().do_GET()

    def _answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def ohif(pacs):
    """Yields a function that opens a Playwright page, whose base URL is an OHIF that reads from `pacs`."""
    chromium, site = need("chromium"), partial(_Site, directory=built_viewer())
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), site) as server,
        httpx.Client(base_url=pacs.url, timeout=120, trust_env=False) as server.pacs,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_BROWSER_OPTIONS) as browser,
    ):

        def new_page(width=1300, height=900, **options):
            page = browser.new_page(
                base_url=f"http://127.0.0.1:{server.server_port}",
                viewport={"width": width, "height": height},
                service_workers="block",
                **options,
            )
            page.set_default_timeout(180_000)
            page.add_init_script("""localStorage.setItem('shownTours', '["basicViewerTour"]')""")
            return page

        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield new_page
        finally:
            server.shutdown()
