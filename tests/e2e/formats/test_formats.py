"""What earlier versions stored must open, and what they put on the host must be adopted."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from formats.record import NAME
from harness import dig, eventually, is_ready, kinds, lab, make

RECORDS = sorted(path.parent for path in Path(__file__).parent.glob("*/snapshot"))

pytestmark = pytest.mark.ci


def identities(host, objects):
    return [
        dig(host.get(obj["kind"], dig(obj, "metadata.name")), "metadata.uid") for obj in objects
    ]


def containers(host):
    statuses = (each for pod in host.list("pods") for each in pod["status"]["containerStatuses"])
    return {(each["containerID"], each["restartCount"]) for each in statuses}


def write_to_volumes(host):
    """Returns the files."""
    volumes = [claim["spec"]["volumeName"] for claim in host.list("pvc")]
    files = [lab.folder() / "volumes" / volume / "word" for volume in volumes]
    for file in files:
        file.write_text("kept")
    return files


def unpack_folder(record, tenant):
    tenant.data_dir.mkdir(0o700)
    subprocess.run(["tar", "-C", tenant.data_dir, "-xf", record / "data.tar.zst"], check=True)


def restore_snapshot(record, tenant):
    command = [lab.program(), "restore", "--data-dir", tenant.data_dir, record / "snapshot"]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.name)
def test_a_kept_tenant_opens_and_adopts_its_host_objects(record, new_tenant, lab_addons):
    tenant = new_tenant(name=NAME, start=False)
    host, lines = tenant.host, (record / "host.jsonl").read_text().splitlines()
    host.wait_gone("namespace", host.namespace)
    host.new_namespace(host.namespace)
    objects = [host.create(json.loads(line)) for line in lines]
    eventually(lambda: all(map(is_ready, host.list("pods"))))
    before, files = (identities(host, objects), containers(host)), write_to_volumes(host)

    for bring_back in (unpack_folder, restore_snapshot):
        bring_back(record, tenant)
        ns = tenant.start().api.within("shop")
        assert ns.get("configmap", "settings")["data"] == {"colour": "blue"}
        ns.create(make.configmap("new", {}))
        address = dig(tenant.host_pod("shop", "db-0"), "status.podIP")
        ns.wait("pod", "db-0", lambda pod, ip=address: dig(pod, "status.podIP") == ip)
        tenant.assert_quiet(2)
        assert (identities(host, objects), containers(host)) == before
        assert [kinds.is_bound(claim) for claim in ns.list("pvc")] == [True] * len(files)
        assert [file.read_text() for file in files] == ["kept"] * len(files)
        assert len(host.list("pvc")) == len(tenant.api.list("pv")) == len(files)
        assert len(host.list("pods")) == len(ns.list("pods")) == 2
        assert len(ns.list("replicasets")) == len(ns.list("controllerrevisions")) == 1
        tenant.stop()
        shutil.rmtree(tenant.data_dir)
