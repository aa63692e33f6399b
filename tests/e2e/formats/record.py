"""record.py FOLDER: keeps a data folder, a snapshot and host objects as this sublet makes them.

Run it in a lab (scripts/in-lab) when a format changes, into a new folder beside this file. The
keys in it belong to a tenant that exists only in these tests.
"""

import json
import subprocess
import sys
from pathlib import Path

from harness import Tenant, addons, dig, kinds, lab, make

NAME = "kept"
HOST_KINDS = "configmaps secrets services endpointslices networkpolicies pvc pods".split()
SERVER_METADATA = ["uid", "resourceVersion", "creationTimestamp", "managedFields", "generation"]


def fill(api):
    ns = api.new_namespace("shop", {"team": "a"})
    ns.create(make.configmap("settings", {"colour": "blue"}))
    ns.create(make.secret("login", {"word": "not a secret"}))
    ns.create(make.service("web"))
    ns.create(make.obj("networking.k8s.io/v1", "NetworkPolicy", "all", spec={"podSelector": {}}))
    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]
    ns.create(make.deployment("web", pod={"main": {"envFrom": sources}}))
    ns.create(kinds.claim("data"))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    ns.create(make.statefulset("db", pod={"volumes": volumes, "main": mounts}))
    ns.wait("deployment", "web", lambda web: dig(web, "status.readyReplicas"))
    ns.wait_ready("db-0")


def to_create_again(obj):
    for field in SERVER_METADATA:
        obj["metadata"].pop(field, None)
    obj.pop("status", None)
    if obj["kind"] == "PersistentVolumeClaim":  # the host binds it anew
        del obj["spec"]["volumeName"]
        notes = obj["metadata"]["annotations"]
        obj["metadata"]["annotations"] = {
            k: v for k, v in notes.items() if "kubernetes.io/" not in k
        }
    return obj


def made_by_sublet(obj):
    labels = dig(obj, "metadata.labels", {})
    is_the_hosts = labels.get("endpointslice.kubernetes.io/managed-by", "").endswith(".k8s.io")
    return "sublet.dev/tenant" in labels and not is_the_hosts


def main(folder):
    folder.mkdir()
    addons.install(lab.host())
    with addons.running(), Tenant(name=NAME) as tenant:
        fill(tenant.api)
        tenant.settle()
        tenant.stop()
        data = tenant.data_dir
        subprocess.run(
            [lab.program(), "snapshot", "--data-dir", data, folder / "snapshot"], check=True
        )
        pack = ["tar", "-C", data, "--exclude=./log", "--exclude=./run", "-I", "zstd -19", "-cf"]
        subprocess.run([*pack, folder / "data.tar.zst", "."], check=True)
        objects = [obj for kind in HOST_KINDS for obj in tenant.host.list(kind)]
    lines = (json.dumps(to_create_again(obj)) for obj in filter(made_by_sublet, objects))
    (folder / "host.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
