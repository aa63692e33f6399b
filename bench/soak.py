"""Creates and deletes pods, Services and namespaces, and demands that nothing keeps growing."""

import argparse
import itertools
import os
import sys
import time
from typing import Any

from figures import MIB, anonymous_bytes
from harness import make
from load import gated_pod, unaudited_tenant

ALLOWED_GROWTH = 1.1
ROUND_SECONDS = 5


def one_round(tenant: Any, number: int) -> None:
    ns = tenant.api.new_namespace()
    for index in range(3):
        ns.create(make.service(f"service-{index}", selector={"app": "bench"}))
        ns.create(gated_pod(f"gated-{index}"))
    ns.create(make.deployment("held", 2, pod={"schedulingGates": make.GATED}))
    if number % 4 == 0:
        ns.create(make.pod("real", labels={"app": "bench"}))
        ns.wait_ready("real")
    tenant.host_name(ns.namespace, "gated-2")
    ns.delete("service", "service-0")
    ns.delete("pod", "gated-0")
    ns.drop_namespace()
    ns.wait_gone("namespace", ns.namespace)


def readings(tenant: Any) -> dict[str, float]:
    pid = tenant.process.pid
    return {
        "anonymous MiB": anonymous_bytes(pid) / MIB,
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "database MiB": sum(f.stat().st_size for f in tenant.data_dir.glob("state.db*")) / MIB,
    }


def main(minutes: float) -> bool:
    """The first third is left out: the API server keeps five to ten minutes of history."""
    samples = []
    with unaudited_tenant() as tenant:
        start = time.monotonic()
        for number in itertools.count(1):
            one_round(tenant, number)
            samples.append(readings(tenant))
            time.sleep(max(0, start + number * ROUND_SECONDS - time.monotonic()))
            if time.monotonic() - start > minutes * 60:
                break

    third, is_flat = len(samples) // 3, True
    print(f"{len(samples)} rounds in {minutes:g} minutes; the most in each third:")
    for name in samples[0]:
        most = [max(s[name] for s in samples[i * third : (i + 1) * third]) for i in range(3)]
        grows = most[2] > most[1] * ALLOWED_GROWTH
        print(f"{name:15}", *(f"{value:7.1f}" for value in most), "GROWS" if grows else "")
        is_flat &= not grows
    return is_flat


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    sys.exit(0 if main(parser.parse_args().minutes) else 1)
