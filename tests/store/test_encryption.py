"""Encrypted snapshots, against the real `age`."""

import hashlib
import os
import struct
import subprocess

import pytest

from s3 import age_key
from test_restore import Folder, contents, files_in

CHUNK = 64 << 10


@pytest.fixture
def blue(folder):
    blue = Folder(folder)
    blue.restore(blue.snapshot("first", more={"noise": os.urandom(3 * CHUNK)}))
    return blue


def age(*args, stdin=None):
    return subprocess.check_output(["age", *args], input=stdin)


def padded(snapshot, size):
    """The same snapshot in a file of that size, by a frame that zstd skips."""
    body = snapshot.read_bytes()[:-40]
    gap = size - len(body) - 48
    body += struct.pack("<II", 0x184D2A50, gap) + bytes(gap)
    return body + bytes.fromhex("5b2a4d1820000000") + hashlib.sha256(body).digest()


def test_age_decrypts_a_snapshot_with_any_of_its_keys(blue, folder):
    keys = [folder / "one", folder / "two"]
    recipients = ",".join(map(age_key, keys))
    blue.run("snapshot", "--encrypt-to", recipients, folder / "sealed")
    piped = blue.run("snapshot", "--encrypt-to", recipients, "-")

    assert (folder / "sealed").stat().st_mode & 0o077 == 0
    assert b"<first>" in contents(age("-d", "-i", keys[0], folder / "sealed"))
    assert b"<first>" in contents(age("-d", "-i", keys[1], stdin=piped))


@pytest.mark.parametrize("size", [CHUNK - 1, CHUNK, CHUNK + 1, 257 * CHUNK])
def test_both_agree_at_the_edges_of_chunks(blue, folder, size):
    key, plain = folder / "key", padded(blue.snapshot("second"), size)
    recipient = age_key(key)
    (folder / "sealed").write_bytes(age("-r", recipient, stdin=plain))
    blue.restore("--identity", key, folder / "sealed")
    assert blue.word() == "second"

    (blue.path / "before-upgrade.tar.zst").write_bytes(plain)
    sealed = blue.run("snapshot", "--before-upgrade", "--encrypt-to", recipient, "-")
    assert age("-d", "-i", key, stdin=sealed) == plain


def test_other_recipients_and_identities_are_passed_over(blue, folder):
    ssh_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFhmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZm"
    recipients = [ssh_key, age_key(folder / "other"), age_key(folder / "own")]
    age_key(folder / "unused")
    both = (folder / "unused").read_text() + (folder / "own").read_text()
    (folder / "keys").write_text(both, newline="\r\n")
    age(*(f"-r={each}" for each in recipients), "-o", folder / "sealed", blue.snapshot("second"))

    blue.restore("--identity", folder / "keys", folder / "sealed")
    assert blue.word() == "second"


def test_a_wrong_key_or_any_damage_is_named_and_changes_nothing(blue, folder):
    key, wrong, file = folder / "key", folder / "wrong", folder / "sealed"
    recipient, stranger = age_key(key), age_key(wrong)
    sealed = blue.run("snapshot", "--encrypt-to", recipient, "-")
    payload = sealed.index(b"\n", sealed.index(b"\n--- ") + 1) + 17
    before = files_in(blue.path)

    def refusal(content, *flags):
        file.write_bytes(content)
        return blue.restore(*flags, file, code=1)

    assert "is encrypted; give its key with --identity" in refusal(sealed)
    assert "wrong key" in refusal(sealed, "--identity", wrong)
    assert "armored" in refusal(age("-a", "-r", recipient, stdin=b"1"), "--identity", key)
    for damaged in [
        sealed[:50],
        sealed[: payload - 1],
        sealed[:payload],
        sealed[: payload + CHUNK + 16],
        sealed[:-1],
        sealed + b"1",
        sealed[:-99] + bytes([sealed[-99] ^ 1]) + sealed[-98:],
        sealed.replace(b"\n--- ", b"\n-> added\n\n--- ", 1),
    ]:
        assert "truncated, or was altered" in refusal(damaged, "--identity", key)
    wrong.write_text(stranger)
    assert "no valid line that starts with AGE-SECRET-KEY-1" in refusal(sealed, "--identity", wrong)
    assert files_in(blue.path) == before


def test_a_mistyped_recipient_is_refused_and_not_repeated(blue, folder):
    recipient = age_key(folder / "key")
    private = (folder / "key").read_text().split()[-1]
    typo = recipient[:9] + ("q" if recipient[9] != "q" else "p") + recipient[10:]
    for given in typo, private, ",":
        said = blue.run("snapshot", "--encrypt-to", given, folder / "sealed", code=2).decode()
        assert "--encrypt-to" in said and private not in said
    assert not (folder / "sealed").exists()
