"""Signed checkpoints: files outside the database that say how far the audit log went, and through what.

`latest.json` is replaced as the log grows. Each full block of entries leaves one file that never changes.
"""

import json
import os
from pathlib import Path
from typing import Literal, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict

from cadnode.settings.schema import Settings
from cadnode.store.spool import sync
from cadnode.store.tables import now

BLOCK = 1000
MARK = 8
"""How many hex digits of each entry's hash are kept: enough to tell where a rebuilt chain departs."""


class BrokenSeal(Exception):
    """The key, the checkpoints and the log do not fit together. The message says where."""


class Checkpoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    format: Literal[1] = 1
    last: int
    hash: str
    """Of entry `last`, and so of every entry up to it."""
    time: str
    marks: str
    """The start of the hash of each entry from the beginning of the block to `last`."""
    signature: str

    @classmethod
    def sign(cls, key: Ed25519PrivateKey, last: int, entry_hash: str, marks: str) -> Self:
        time = now().isoformat(timespec="milliseconds")
        unsigned = cls(last=last, hash=entry_hash, time=time, marks=marks, signature="")
        return unsigned.model_copy(update={"signature": key.sign(unsigned.message()).hex()})

    def message(self) -> bytes:
        fields = ["cadnode checkpoint", self.format, self.last, self.hash, self.time, self.marks]
        return json.dumps(fields, separators=(",", ":")).encode()

    def covers(self, seq: int, entry_hash: str) -> bool:
        if seq == self.last:
            return entry_hash == self.hash
        start = (seq - 1) % BLOCK * MARK
        return entry_hash[:MARK] == self.marks[start : start + MARK]


class Checkpoints:
    """A site's folder of checkpoints, and its key. Writers hold the lock on `lock`; readers need none."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.audit.checkpoint_dir or settings.node.data_dir / "checkpoints"
        self.key_path = settings.audit.key or settings.node.data_dir / "audit.key"
        self.latest, self.lock = self.folder / "latest.json", self.folder / ".lock"

    def block(self, last: int) -> Path:
        return self.folder / f"{last:012d}.json"

    def files(self) -> list[Path]:
        """The latest first."""
        return sorted(self.folder.glob("latest.json")) + sorted(self.folder.glob("[0-9]" * 12 + ".json"))

    def tip(self, key: Ed25519PublicKey) -> Checkpoint:
        """The furthest checkpoint: after a crash, a block's may be ahead of the latest."""
        tip = self.read(self.latest, key)
        while self.block(last := block_end(tip.last + 1)).exists():
            tip = self.read_block(last, key)
        return tip

    def read_block(self, last: int, key: Ed25519PublicKey) -> Checkpoint:
        checkpoint = self.read(self.block(last), key)
        if checkpoint.last != last:
            raise BrokenSeal(f"the checkpoint {self.block(last)} was swapped for another")
        return checkpoint

    def read(self, path: Path, key: Ed25519PublicKey) -> Checkpoint:
        try:
            checkpoint = Checkpoint.model_validate_json(path.read_bytes())
            key.verify(bytes.fromhex(checkpoint.signature), checkpoint.message())
        except FileNotFoundError:
            raise BrokenSeal(f"the checkpoint {path} is missing") from None
        except (ValueError, InvalidSignature):
            raise BrokenSeal(f"the checkpoint {path} was altered, or signed with another key") from None
        return checkpoint

    def write(self, path: Path, checkpoint: Checkpoint) -> None:
        write_whole(path, checkpoint.model_dump_json().encode() + b"\n")

    def set_aside(self) -> Path | None:
        """Move the checkpoints into a folder of their own. They are evidence, so none is ever deleted."""
        if not (files := self.files()):
            return None
        aside = self.folder / f"superseded-{now():%Y%m%dT%H%M%S.%fZ}"
        aside.mkdir()
        for path in reversed(files):
            path.rename(aside / path.name)
        sync(aside)
        return aside

    def key(self) -> Ed25519PrivateKey:
        try:
            key = serialization.load_pem_private_key(self.key_path.read_bytes(), None)
        except FileNotFoundError:
            raise BrokenSeal(f"the key {self.key_path} is missing") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise BrokenSeal(f"{self.key_path} holds no Ed25519 private key in PEM without a password")
        return key

    def make_key(self) -> None:
        """Unless there is one."""
        if not self.key_path.exists():
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            write_whole(self.key_path, pem, 0o600)

    def public_pem(self) -> str:
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        return self.key().public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def block_end(seq: int) -> int:
    return -(-seq // BLOCK) * BLOCK


def read_public_key(path: Path) -> Ed25519PublicKey | None:
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PublicKey) else None


def write_whole(path: Path, content: bytes, mode: int = 0o644) -> None:
    """A crash or a full disk leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync(path.parent)
