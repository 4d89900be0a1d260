"""The sender that suits a destination's settings."""

from cadnode.network.dimse_sender import DimseSender
from cadnode.network.sending import Sender
from cadnode.settings.schema import Destination, Settings


def sender_for(settings: Settings, destination: Destination) -> Sender:
    if destination.url:
        from cadnode.network.stow_sender import StowSender

        return StowSender(settings, destination)
    return DimseSender(settings, destination)
