import random
import select
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from cadnode.network import listening, receiver
from cadnode.network.negotiation import VERIFICATION
from cadnode.settings.loading import SettingsError
from support import wire
from support.damage import mangle
from support.node import LOOPBACK, send, study
from support.tools import wait_for
from support.wire import (
    ABORT,
    ACCEPT,
    REJECT,
    RawSender,
    admitted,
    association_request,
    fragment,
    image,
    pdu,
    spooled,
    unfinished_files,
)


@pytest.mark.parametrize(
    ("caller", "code", "reason"),
    [
        ({"calling": "STRANGER"}, 3, "not among the sources"),
        ({"calling": "pacs"}, 3, "not among the sources"),
        ({"called": "OTHER"}, 7, "called AE title"),
        ({"address": "127.0.0.2"}, 3, "from this address"),
    ],
)
def test_strangers_are_rejected_and_audited(listen, caller, code, reason):
    node = listen(sources=[{"ae_title": "PACS", "addresses": ["127.0.0.0/31"]}])
    with RawSender(node.port, **caller) as sender:
        assert sender.answer == (REJECT, bytes([0, 1, 1, code]))
    (entry,) = node.audit("association.rejected")
    assert reason in entry["reason"]
    assert entry["actor"] == f"dicom:{caller.get('calling', 'PACS')}"
    assert entry["address"] == caller.get("address", LOOPBACK)
    assert admitted(node.port)


def test_one_address_cannot_flood_the_audit_log(listen, monkeypatch):
    monkeypatch.setattr(listening, "REJECTIONS_A_MINUTE", 2)
    node = listen()
    for address in [LOOPBACK] * 4 + ["127.0.0.2"]:
        with RawSender(node.port, address, calling="STRANGER") as sender:
            assert sender.answer[0] == REJECT
    entries = node.audit("association.rejected")
    assert [entry["address"] for entry in entries] == [LOOPBACK, LOOPBACK, "127.0.0.2"]
    assert "unrecorded" in entries[1]["reason"]


def test_a_destination_that_may_report_may_not_store(listen):
    archive = {"name": "archive", "ae_title": "ARCHIVE", "host": LOOPBACK, "port": 1, "commitment": True}
    node = listen(destinations=[archive])
    assert send(node.port, study(), calling="ARCHIVE") is None
    with RawSender(node.port, calling="ARCHIVE", sop_class=VERIFICATION) as sender:
        assert sender.answer[0] == ACCEPT
        sender.sop_class = wire.MAMMOGRAM
        sender.send(image())
        assert sender.read()[0] in (ABORT, None)
    assert not spooled(node)


def test_one_sender_too_many_is_told_to_try_later(listen):
    node = listen(limits={"associations": 2})
    with RawSender(node.port) as first, RawSender(node.port) as second, RawSender(node.port) as third:
        assert third.answer == (REJECT, bytes([0, 2, 3, 2]))
        assert first.store(image()).Status == second.store(image()).Status == 0
    assert node.audit("association.rejected")[0]["reason"] == "too many at once"
    wait_for(lambda: admitted(node.port))


def test_connections_that_say_nothing_take_no_slot_and_the_oldest_makes_room(listen, monkeypatch):
    monkeypatch.setattr(receiver, "MOST_STRANGERS", 3)
    node = listen(limits={"associations": 1})
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection((LOOPBACK, node.port))) for _ in range(5)]
        wait_for(lambda: len(select.select(idle, [], [], 0)[0]) >= 2)
        assert send(node.port, study()) == [0]
    assert not node.audit("association.rejected")


def say(port, data):
    """Send, close our side, and wait until the node has closed its own."""
    with socket.create_connection((LOOPBACK, port), 30) as connection:
        with suppress(OSError):
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
        with suppress(ConnectionError):
            while connection.recv(4096):
                pass


def test_garbage_on_the_port_is_named_but_a_port_probe_is_not(listen):
    node = listen()
    for data in (
        b"",
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01\0\5hello",
        pdu(1, b"short"),
        b"\1\0\xff\xff\xff\xff",
    ):
        say(node.port, data)
    assert [entry["reason"] for entry in node.audit()] == [
        "it sent something that is no association request",
        "it speaks TLS, and node.tls is not set",
        "its association request is malformed",
        "it sent something that is no association request",
    ]


@pytest.mark.filterwarnings("ignore")
def test_damaged_conversations_leave_nothing_behind(listen):
    node = listen()
    with RawSender(node.port) as sender:
        message = sender.command() + fragment(0, image()[:400]) + fragment(2, image()[400:])
    threads = threading.active_count()
    for seed in range(60):
        rng = random.Random(seed)
        if seed % 3:
            with RawSender(node.port) as sender, suppress(ConnectionError):
                assert sender.answer[0] == ACCEPT
                sender.socket.sendall(mangle(message, rng, within=180))
        else:
            say(node.port, mangle(association_request(), rng))
    wait_for(lambda: threading.active_count() <= threads, "every thread to end", 20)
    assert not unfinished_files(node)
    assert send(node.port, study()) == [0]


def test_a_port_that_is_taken_names_the_setting(listen):
    with pytest.raises(SettingsError, match=r"node\.port"):
        listen(node={"port": listen().port})
