"""A private key that is given in the wrong place is never printed."""

import subprocess

import pytest
from test_help import SUBLET

KEY = "AGE-SECRET-KEY-1MISPLACED"


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["restore", "--identity", KEY], "needs a file that holds the key"),
        (["snapshot", "--encrypt-to", KEY], "needs a public key"),
    ],
)
def test_a_key_in_a_flag_stays_out_of_the_error(tmp_path, words, error):
    (tmp_path / "backup").write_text("age-encryption.org/v1\n")
    command = [SUBLET, *words, "--data-dir", tmp_path / "data", tmp_path / "backup"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and error in done.stderr
    assert KEY not in done.stdout + done.stderr
