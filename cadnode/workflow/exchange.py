"""The other ways in: STOW-RS, and storage commitment for senders."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from cadnode.workflow.commitment import give_reports
from cadnode.workflow.node import RunningNode
from cadnode.workflow.periodic import every


@contextmanager
def serve_exchange(node: RunningNode) -> Iterator[None]:
    settings = node.site.settings
    with ExitStack() as stack:
        # A thread for each source, so that one that hangs holds up no other.
        for source in settings.sources:
            seconds = 0.5 if source.host and source.port else 3600
            task = partial(give_reports, node.site, source)
            stack.enter_context(every(seconds, f"Storage commitment for {source.ae_title}", task))
        if settings.dicomweb:
            from cadnode.network.stow_receiver import receive_stow

            stack.enter_context(receive_stow(settings, node.intake))
        yield
