"""What `sublet convert` prints, and its exit codes."""

import subprocess

import pytest
import yaml
from test_help import SUBLET

SIZED = "controlPlane: {statefulSet: {persistence: {volumeClaim: {size: 5Gi}}}}\n"


def convert(text, *flags):
    command = [SUBLET, "convert", "-", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("text", "flags", "code", "said"),
    [
        (SIZED, ["--strict"], 0, ""),
        (SIZED + "plugins: {a: {image: b}}", [], 0, ":2: plugins has no equal"),
        (SIZED + "plugins: {a: {image: b}}", ["--strict"], 1, "do not cover all"),
        (SIZED + "policies: {resourceQuota: {quota: {pods: 0}}}", [], 1, "mend these settings"),
    ],
)
def test_settings_go_to_stdout_and_all_else_to_stderr(text, flags, code, said):
    done = convert(text, *flags)
    assert done.returncode == code and said in done.stderr and bool(said) == bool(done.stderr)
    assert yaml.safe_load(done.stdout)["storage"] == {"size": "5Gi"}


@pytest.mark.parametrize("text", ["", "sync: [", "kind: Pod"])
def test_a_file_that_is_none_gives_one_line_and_no_settings(text):
    done = convert(text)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
