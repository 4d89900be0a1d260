"""What runs beside the work: monitoring, retention and audit messages."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cadnode.network.http import serve_http
from cadnode.network.tls import client_context
from cadnode.workflow.forwarding import Forwarder
from cadnode.workflow.monitoring import monitoring_app
from cadnode.workflow.node import RunningNode
from cadnode.workflow.periodic import every
from cadnode.workflow.retention import apply_retention


@contextmanager
def serve_operations(node: RunningNode) -> Iterator[None]:
    site, settings = node.site, node.site.settings
    with ExitStack() as stack:
        if table := settings.monitoring:
            app = monitoring_app(site, lambda: node.engine.last_sweep)
            stack.enter_context(serve_http(app, "monitoring", table.host, table.port))
        if (days := settings.retention.days) is not None:
            seconds = min(max(days * 86_400 / 10, 2), 3600)  # ten times in a short period, else hourly
            stack.enter_context(every(seconds, "Retention", lambda: apply_retention(site)))
        if server := settings.audit.syslog:
            client_context(server.tls)  # a wrong file stops the start
            stack.enter_context(every(1, "Sending audit messages", Forwarder(site, server).turn))
        yield
