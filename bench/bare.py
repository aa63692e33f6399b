"""The start of an API server by itself, which sublet's starts are held against."""

import subprocess
import time

from harness import Api, eventually


def seconds_until_ready(
    api: Api, command: list[str], environment: dict[str, str] | None = None
) -> float:
    start = time.monotonic()
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                try:
                    eventually(lambda: api.request("GET", "/readyz"), timeout=0)
                    return time.monotonic() - start
                except AssertionError:
                    assert process.poll() is None, "the bare API server ended"
                    time.sleep(0.02)
        finally:
            process.kill()
