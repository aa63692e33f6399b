"""The part of scripts/conformance that runs inside the lab."""

import argparse
import collections
import contextlib
import json
import subprocess
import sys
from pathlib import Path

import yaml

from . import lab, make
from .tenant import Tenant


def run_specs(args, kubeconfig):
    """Returns ginkgo's report of each spec that it started, and of each failure outside a spec."""
    report, output = args.logs / "report.json", args.logs / "ginkgo.log"
    command = [args.programs / "ginkgo", f"--procs={args.jobs}", "--timeout=6h", "--no-color"]
    command += ["--silence-skips", f"--json-report={report}", f"--focus={args.focus}"]
    command += [f"--skip={args.skip}"] if args.skip else []
    command += [args.programs / "e2e.test", "--", f"--kubeconfig={kubeconfig}"]
    command += ["--provider=skeleton", "--disable-log-dump"]
    print(f"running the specs; {output} shows how far they are", flush=True)
    with output.open("w") as log:
        subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if not report.exists():
        sys.exit(f"conformance: ginkgo ran no spec:\n{output.read_text(errors='replace')[-2000:]}")
    return [
        spec
        for spec in json.loads(report.read_text())[0]["SpecReports"] or []
        if "Failure" in spec or (spec["LeafNodeType"] == "It" and spec["State"] == "passed")
    ]


def name_of(spec):
    words = [*(spec["ContainerHierarchyTexts"] or []), spec["LeafNodeText"]]
    return " ".join(filter(None, words)) or spec["LeafNodeType"]


def summarize(specs, logs):
    counts = collections.Counter()
    for spec in sorted(specs, key=name_of):
        result = spec["State"] if spec["State"] in ("passed", "skipped") else "FAILED"
        counts[result] += 1
        print(f"{result:7} {spec['RunTime'] / 1e9:4.0f}s {name_of(spec)}")
        if result != "passed":
            print(" " * 14 + " ".join(spec["Failure"]["Message"].split())[:300])
    summary = f"{counts['passed']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped"
    print(f"\n{summary}; the logs are in {logs}")
    return counts["passed"] > 0 and not counts["FAILED"]


def main():
    parser = argparse.ArgumentParser(prog="conformance")
    for name in "programs", "images", "logs":
        parser.add_argument(name, type=Path)
    parser.add_argument("--tenant")
    parser.add_argument("--config", type=argparse.FileType())
    parser.add_argument("--focus", default=r"\[Conformance\]")
    parser.add_argument("--skip")
    parser.add_argument("--jobs", type=int, default=10)
    args = parser.parse_args()

    for archive in sorted(args.images.glob("*.tar")):
        lab.ctr_images("import", archive)
    with contextlib.ExitStack() as cleanup:
        kubeconfig = lab.host().kubeconfig
        if args.tenant:
            config = args.config and yaml.safe_load(args.config)
            tenant = Tenant(args.tenant, config, [f"--helper-image={make.IMAGE}"])
            kubeconfig = cleanup.enter_context(tenant).kubeconfig
            cleanup.callback(lambda: (args.logs / "tenant.log").write_text(tenant.log()))
        return 0 if summarize(run_specs(args, kubeconfig), args.logs) else 1


if __name__ == "__main__":
    sys.exit(main())
