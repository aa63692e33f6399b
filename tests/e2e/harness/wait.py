"""Waiting for conditions. Deadlines are generous, because a passing test never meets them."""

import inspect
import time

DEADLINE = 120


class Transient(Exception):
    """An error that `eventually` reads as "not yet"."""


def _describe(check):
    try:
        return " ".join(inspect.getsource(check).split())[:300]
    except (OSError, TypeError):
        return repr(check)


def eventually(check, what=None, timeout=DEADLINE):
    """Calls `check` until it returns something true, and returns that.

    A failed assertion, a missing key, an API error or a broken connection means "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.05
    while True:
        try:
            if last := check():
                return last
        except (AssertionError, LookupError, OSError, Transient) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s for {what or _describe(check)}\nlast result: {last!r}"
            )
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)


def eventually_equal(read, want, timeout=DEADLINE):
    """Waits until `read()` is `want`. A failure shows what it was."""
    __tracebackhide__ = True

    def check():
        got = read()
        assert got == want, f"got {got!r}, want {want!r}"
        return True

    eventually(check, _describe(read), timeout)


def consistently(check, seconds=3):
    """Fails unless `check()` stays true for that long."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"did not hold: {_describe(check)}"
        time.sleep(0.25)
