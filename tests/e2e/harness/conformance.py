"""The part of scripts/conformance that runs inside the lab. Each spec gets a process and a log."""

import argparse
import collections
import contextlib
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from . import lab, make
from .tenant import Tenant


class Suite:
    def __init__(self, program, kubeconfig, logs):
        self.logs = logs
        self.command = [program, f"--kubeconfig={kubeconfig}", "--provider=skeleton"]
        self.command += ["--ginkgo.no-color", "--disable-log-dump"]

    def specs(self, focus, skip):
        report = self.logs / "specs.json"
        flags = ["--ginkgo.dry-run", f"--ginkgo.json-report={report}", f"--ginkgo.focus={focus}"]
        flags += [f"--ginkgo.skip={skip}"] if skip else []
        done = subprocess.run([*self.command, *flags], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"conformance: cannot list the specs:\n{(done.stdout + done.stderr)[:2000]}")
        found = json.loads(report.read_text())[0]["SpecReports"]
        report.unlink()
        return sorted(
            {
                " ".join(
                    filter(None, [*(spec["ContainerHierarchyTexts"] or []), spec["LeafNodeText"]])
                )
                for spec in found
                if spec["LeafNodeType"] == "It" and spec["State"] == "passed"
            }
        )

    def log_path(self, number):
        return self.logs / f"{number}.log"

    def run(self, number, spec):
        """Returns "passed", "skipped" or "FAILED"."""
        began, path = time.monotonic(), self.log_path(number)
        with path.open("w") as log:
            command = [
                *self.command,
                "--ginkgo.v",
                "--ginkgo.silence-skips",
                f"--ginkgo.focus={re.escape(spec)}$",
            ]
            code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        none_ran = "-- 0 Passed" in path.read_text(errors="replace")
        result = "FAILED" if code else "skipped" if none_ran else "passed"
        print(f"{result:7} {time.monotonic() - began:4.0f}s {spec}", flush=True)
        return result


def run_all(suite, specs, jobs):
    results = {}
    for serial in False, True:
        chosen = {n: spec for n, spec in enumerate(specs) if ("[Serial]" in spec) == serial}
        with ThreadPoolExecutor(1 if serial else jobs) as pool:
            results |= zip(chosen, pool.map(suite.run, chosen, chosen.values()), strict=True)
    for number, result in sorted(results.items()):
        if result == "FAILED":
            path = suite.log_path(number)
            reason = re.search(
                r"^ +\[(FAILED|PANICKED|TIMEDOUT)\] (?!in \[).*",
                path.read_text(errors="replace"),
                re.M,
            )
            print(f"\nFAILED {specs[number]}\n{reason[0][:300] if reason else ''}\n  {path}")
    counts = collections.Counter(results.values())
    summary = f"{counts['passed']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped"
    print(f"\n{summary}; the logs are in {suite.logs}")
    return counts["passed"] > 0 and not counts["FAILED"]


def main():
    parser = argparse.ArgumentParser(prog="conformance")
    for name in "program", "images", "logs":
        parser.add_argument(name, type=Path)
    parser.add_argument("--tenant")
    parser.add_argument("--config", type=argparse.FileType())
    parser.add_argument("--focus", default=r"\[Conformance\]")
    parser.add_argument("--skip")
    parser.add_argument("--jobs", type=int, default=6)
    args = parser.parse_args()

    specs = Suite(args.program, lab.host().kubeconfig, args.logs).specs(args.focus, args.skip)
    if not specs:
        sys.exit(f"conformance: no spec matches {args.focus}")
    for archive in sorted(args.images.glob("*.tar")):
        lab.ctr_images("import", archive)
    with contextlib.ExitStack() as cleanup:
        kubeconfig = lab.host().kubeconfig
        if args.tenant:
            config = args.config and yaml.safe_load(args.config)
            tenant = Tenant(args.tenant, config, [f"--helper-image={make.IMAGE}"])
            kubeconfig = cleanup.enter_context(tenant).kubeconfig
            cleanup.callback(lambda: (args.logs / "tenant.log").write_text(tenant.log()))
        return 0 if run_all(Suite(args.program, kubeconfig, args.logs), specs, args.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
