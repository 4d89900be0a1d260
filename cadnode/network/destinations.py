"""The sender that suits a destination's settings."""

from cadnode.network.dimse_sender import DimseSender
from cadnode.network.sending import Sender
from cadnode.settings.schema import Destination, Settings


def sender_for(settings: Settings, destination: Destination) -> Sender:
    return DimseSender(settings, destination)
