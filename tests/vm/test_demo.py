"""The demo, from the package, for a user with sudo. Its host uses the cgroupfs driver."""

import json
import subprocess
import time

from guest import patiently

from harness import lab, make

LEFT = """ls -d /sys/fs/cgroup/sublet-host-* /var/tmp/sublet-demo-* || true
pgrep -l 'kube|sublet' || true"""


def test_the_demo_runs_and_leaves_nothing(guest, capsys):
    files = ["scripts/demo", "lab/demo.yaml", "lab/realhost"]
    version = lab.kube_bin(lab.NEWEST).parent.name
    guest.run("tar -x", subprocess.check_output(["tar", "-C", lab.ROOT, "-c", *files]))
    guest.run(f"""mkdir -p build .cache/realhost/{version}; ln -sf /usr/bin/sublet build/
        ln -sfn /usr/local/bin .cache/realhost/{version}/bin""")
    began = time.monotonic()
    try:
        assert "successfully rolled out" in guest.run("scripts/demo up")
        with capsys.disabled():
            print(f"\nthe demo took {time.monotonic() - began:.0f} s")

        limits = {"cpu": "500m", "memory": "64Mi"}
        main = {"image": "sublet.local/busybox:1", "resources": {"limits": limits}}
        pod = json.dumps(make.pod("sized", main=main)).encode()
        guest.run("scripts/demo kubectl create -f -", pod)
        folder = "/sys/fs/cgroup/sublet-host-*/kubepods/pod*"
        want = {"cpu.max": "50000 100000", "cpu.weight": "20", "memory.max": str(64 << 20)}
        patiently(lambda: guest.read(folder, *want) == want)
        container = f"$(dirname $(grep -lx {64 << 20} {folder}/*/memory.max))"
        want |= {"memory.swap.max": "0", "memory.oom.group": "1"}
        patiently(lambda: guest.read(container, *want) == want)
    finally:
        guest.run("scripts/demo down")
    assert guest.run(LEFT) == ""
