"""The Node that `sublet node` keeps."""

import pytest

from harness import condition, dig, eventually, lab
from harness.machine import BareCluster, Machine

FLAGS = ["--node-labels=disk=ssd", "--register-with-taints=gpu=yes:NoSchedule", "--max-pods=42"]

NODE_FLAGS = [*FLAGS, "--check-period=500ms"]


def renewed_at(cluster, machine):
    lease = cluster.api.within("kube-node-lease").get("lease", machine.name)
    return lease["spec"]["renewTime"]


def test_it_describes_the_machine(cluster, machine):
    node = cluster.api.get("node", machine.name)
    labels, status = node["metadata"]["labels"], node["status"]
    assert (labels["kubernetes.io/hostname"], labels["disk"]) == (machine.name, "ssd")
    assert {"key": "gpu", "value": "yes", "effect": "NoSchedule"} in node["spec"]["taints"]
    assert status["addresses"][0] == {"type": "InternalIP", "address": machine.ip}
    assert status["allocatable"]["pods"] == "42"
    assert status["capacity"]["memory"] == machine.sh("head -1 /proc/meminfo").split()[1] + "Ki"
    assert status["nodeInfo"]["kernelVersion"] == machine.sh("uname -r").strip()
    assert status["nodeInfo"]["containerRuntimeVersion"].startswith("containerd://1")
    assert status["nodeInfo"]["kubeletVersion"].startswith(f"v{lab.NEWEST}.0+sublet-")
    assert dig(status, "daemonEndpoints.kubeletEndpoint.Port") == 10250
    assert {c["type"]: c["status"] for c in status["conditions"]} == {
        "MemoryPressure": "False",
        "DiskPressure": "False",
        "PIDPressure": "False",
        "Ready": "True",
    }


def test_it_corrects_its_own_fields_and_keeps_the_rest(cluster, machine):
    theirs = {"type": "NetworkUnavailable", "status": "False"}
    conditions = [theirs, {"type": "Ready", "status": "Unknown"}]
    status = {"conditions": conditions, "capacity": {"example.com/dongle": "4"}}
    cluster.api.patch("node", machine.name, {"status": status}, "status", "strategic")
    node = cluster.api.wait(
        "node", machine.name, lambda node: condition(node, "Ready")["status"] == "True"
    )
    assert condition(node, "NetworkUnavailable")["status"] == "False"
    assert node["status"]["allocatable"]["example.com/dongle"] == "4"


@pytest.mark.ci
def test_at_rest_and_across_a_restart_it_writes_only_its_lease(cluster, machine):
    def await_renewal():
        before = eventually(lambda: renewed_at(cluster, machine))
        eventually(lambda: renewed_at(cluster, machine) != before)

    await_renewal()
    log = cluster.record_writes()
    machine.stop_node()
    machine.start_node()
    await_renewal()
    await_renewal()
    assert {write.resource for write in log.writes()} == {"leases"}


def test_the_runtime_is_told_the_pods_address_range(cluster, machine):
    told = "No cni config template is specified"  # all that containerd does about it here
    log = machine.folder / "log/containerd"
    assert told not in log.read_text()
    cluster.api.patch("node", machine.name, {"spec": {"podCIDR": machine.pod_cidr}})
    eventually(lambda: told in log.read_text())


def test_its_version_follows_an_upgrade_of_the_server():
    def version():
        return dig(older.api.get("node", machine.name), "status.nodeInfo.kubeletVersion")

    with BareCluster("1.33") as older, Machine() as machine:
        machine.join(older)
        eventually(lambda: version().startswith("v1.33."))
        older.kill()
        older.version = "1.34"
        older.start()
        eventually(lambda: version().startswith("v1.34."))
