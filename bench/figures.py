"""What the benchmarks share: readings of a process, and the figures of one run."""

import ctypes
import json
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

RECORD = Path(__file__).resolve().parents[1] / "build/figures.jsonl"
MIB = 1 << 20


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    at_most: float | None
    at_least: float | None
    beside: dict[str, float]

    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        notes = [f"{name} {short(value)}" for name, value in self.beside.items()]
        if len(self.beside) == 1 and (other := sum(self.beside.values())):
            notes.append(f"so {self.value / other:.2f} times")
        if self.at_most is not None:
            notes.append(f"target at most {short(self.at_most)}")
        if self.at_least is not None:
            notes.append(f"target at least {short(self.at_least)}")
        aside = f" ({', '.join(notes)})" if notes else ""
        verdict = "  MISSED" if self.missed() else ""
        return f"{self.what}: {short(self.value)} {self.unit}{aside}{verdict}"


def short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def report(
    what: str,
    value: float,
    unit: str,
    at_most: float | None = None,
    at_least: float | None = None,
    beside: dict[str, float] | None = None,
) -> None:
    """Prints a figure and records it. Those with something `beside` them go in the chart."""
    figure = Figure(what, value, unit, at_most, at_least, beside or {})
    print(figure, flush=True)
    with RECORD.open("a") as record:
        print(json.dumps(figure), file=record)


def recorded() -> list[Figure]:
    lines = RECORD.read_text().splitlines() if RECORD.exists() else []
    return [Figure(*json.loads(line)) for line in lines]


def cpu_seconds(pid: int) -> float:
    """Of all its threads, ended ones too, from the process's own clock."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def wait_until_idle(seconds: int = 3, limit: int = 300) -> None:
    """Until the whole machine has used less than half a core for that long."""

    def busy_seconds() -> float:
        user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
        return (user + nice + system) / os.sysconf("SC_CLK_TCK")

    for _ in range(limit // seconds):
        before = busy_seconds()
        time.sleep(seconds)
        if busy_seconds() - before < seconds / 2:
            return
    raise TimeoutError(f"the machine was still busy after {limit} s")


def anonymous_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) * 1024
