"""TLS contexts, following BCP 195 as DICOM's secure transport profile does."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from cadnode.settings.loading import SettingsError
from cadnode.settings.schema import ClientTLS, ServerTLS


@contextmanager
def _naming_files(tls: ClientTLS | ServerTLS) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = ", ".join(f"tls.{key} = {path}" for key, path in tls if path)
        raise SettingsError(
            f"{files}: {error.strerror}. Give readable PEM files, and the key that fits."
        ) from None


def server_context(tls: ServerTLS) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    with _naming_files(tls):
        context.load_cert_chain(tls.certificate, tls.key, password="")
        if tls.ca:
            context.load_verify_locations(tls.ca)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(tls: ClientTLS) -> ssl.SSLContext:
    with _naming_files(tls):
        context = ssl.create_default_context(cafile=tls.ca)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
    return context
