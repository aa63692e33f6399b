"""Volumes under `sublet node`, beyond what the differential suite compares."""

import base64
import json

import pytest

from harness import condition, dig, eventually, eventually_equal, make


def pod_with(machine, volume, script=None, mount=None, main=None, **spec):
    """The pod `p`, with `volume` at /v."""
    main = {"volumeMounts": [{"name": "v", "mountPath": "/v", **(mount or {})}], **(main or {})}
    volumes = [{"name": "v", **volume}]
    return make.pod("p", script, main=main, volumes=volumes, nodeName=machine.name, **spec)


def folder_of(machine, pod):
    return machine.data_dir / "pods" / pod["metadata"]["uid"]


def mounts_of(machine, pod):
    return [m for m in machine.sh("cat /proc/mounts").splitlines() if pod["metadata"]["uid"] in m]


def await_complaint(ns, words):
    eventually(lambda: any(words in event["message"] for event in ns.events("p", "FailedMount")))


def claim_for(cluster, ns, **source):
    """The claim `data`, bound as a controller would."""
    size = {"storage": "1Gi"}
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    wish = common | {"resources": {"requests": size}, "volumeName": ns.namespace}
    claim = ns.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=wish))
    reference = {key: claim["metadata"][key] for key in ("name", "namespace", "uid")}
    spec = common | {"capacity": size, "claimRef": reference, **source}
    cluster.api.create(make.obj("v1", "PersistentVolume", ns.namespace, spec=spec))
    return {"persistentVolumeClaim": {"claimName": "data"}}


def bind(ns):
    ns.patch("pvc", "data", {"status": {"phase": "Bound"}}, "status")


def local(path, node):
    wanted = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}}
    return {"local": {"path": str(path)}, "nodeAffinity": affinity}


@pytest.mark.ci
def test_files_follow_their_sources_and_leave_with_the_pod(machine, ns):
    labels = {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}
    sources = [{"configMap": {"name": "c"}}, {"secret": {"name": "s"}}, {"downwardAPI": labels}]
    ns.create(make.configmap("c", {"gone": "soon", "plain": "1"}))
    pod = ns.create(pod_with(machine, {"projected": {"sources": sources}}))
    await_complaint(ns, 'secret "s" not found')
    ns.create(make.secret("s", {"hidden": "2"}))
    ns.wait_ready("p")
    assert ns.sh("p", "cd /v; grep . *") == "gone:soon\nhidden:2\nplain:1\n"
    assert any(" tmpfs " in mount and "/volumes/v " in mount for mount in mounts_of(machine, pod))

    ns.patch("configmap", "c", {"data": {"gone": None, "plain": "3"}})
    ns.patch("secret", "s", {"stringData": {"hidden": "4"}})
    ns.patch("pod", "p", {"metadata": {"labels": {"a": "5"}}})
    eventually_equal(lambda: ns.sh("p", "cd /v; grep . *"), 'hidden:4\nlabels:a="5"\nplain:3\n')

    ns.delete("pod", "p")
    ns.wait_gone("pod", "p")
    assert mounts_of(machine, pod) == []
    eventually(lambda: not folder_of(machine, pod).exists())
    eventually(lambda: pod["metadata"]["uid"] not in machine.sh("ls -lR /var/log"))


def test_a_restart_keeps_a_young_token_and_renews_an_old_one(cluster, machine, ns):
    source = {"serviceAccountToken": {"path": "t", "audience": "vault", "expirationSeconds": 600}}
    pod = ns.create(pod_with(machine, {"projected": {"sources": [source]}}))
    ns.wait_ready("p")

    def review(token):
        spec = {"token": token, "audiences": ["vault"]}
        return ns.create(make.obj("authentication.k8s.io/v1", "TokenReview", "", spec=spec))

    first = ns.sh("p", "cat /v/t")
    user = review(first)["status"]["user"]
    assert user["extra"]["authentication.kubernetes.io/pod-uid"] == [pod["metadata"]["uid"]]

    # As if it had been issued almost eight minutes ago.
    machine.stop_node()
    head, payload, signature = first.split(".")
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    claims |= {"iat": claims["iat"] - 470, "exp": claims["exp"] - 470}
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    aged = f"{head}.{payload}.{signature}"
    machine.sh(f"printf {aged} >{folder_of(machine, pod)}/volumes/v/t")
    log = cluster.record_writes()
    machine.start_node()
    second = eventually(lambda: (token := ns.sh("p", "cat /v/t")) != aged and token)
    assert review(second)["status"]["authenticated"]
    assert len(log.writes("serviceaccounts/token")) == 1


@pytest.mark.parametrize("how", ["subPath", "subPathExpr"])
def test_a_subpath_that_is_a_link_out_of_the_volume_is_refused(machine, ns, how):
    outside = machine.folder / ns.namespace
    outside.mkdir()
    mounts = [{"name": "v", "mountPath": "/v"}]
    prepare = make.container(f"ln -s {outside} /v/link", "prepare", volumeMounts=mounts)
    mount = {how: "link/new" if how == "subPath" else "$(WHERE)/new"}
    main = {"env": [{"name": "WHERE", "value": "link"}]}
    pod = ns.create(
        pod_with(machine, {"emptyDir": {}}, mount=mount, main=main, initContainers=[prepare])
    )

    def waiting():
        return ns.get("pod", "p")["status"]["containerStatuses"][0]["state"]["waiting"]

    eventually(lambda: waiting()["reason"] == "CreateContainerConfigError")
    assert "leads out of the volume" in waiting()["message"]
    assert list(outside.iterdir()) == []

    (folder_of(machine, pod) / "volumes/v/link").unlink()
    ns.wait_ready("p")


def test_clean_up_deletes_through_no_mount(machine, ns):
    """Neither its own, of a subPath, nor one that somebody made inside an emptyDir."""
    kept = machine.folder / ns.namespace
    (kept / "sub").mkdir(parents=True)
    (kept / "sub/file").write_text("mine")
    manifest = pod_with(machine, {"hostPath": {"path": str(kept)}}, mount={"subPath": "sub"})
    manifest["spec"]["volumes"].append({"name": "e", "emptyDir": {}})
    mount = {"name": "e", "mountPath": "/e", "mountPropagation": "HostToContainer"}
    manifest["spec"]["containers"][0]["volumeMounts"].append(mount)
    pod = ns.create(manifest)
    ns.wait_ready("p")
    inside = folder_of(machine, pod) / "volumes/e/inside"
    machine.sh(f"mkdir {inside} && mount --bind {kept}/sub {inside}")
    assert ns.sh("p", "cat /v/file /e/inside/file") == "minemine"

    ns.delete("pod", "p")
    ns.wait_gone("pod", "p")
    assert "something is mounted there" in machine.node.log()
    assert (kept / "sub/file").read_text() == "mine"
    machine.sh(f"umount {inside}")
    eventually(lambda: not folder_of(machine, pod).exists())
    assert (kept / "sub/file").read_text() == "mine"


def test_a_claim_is_awaited_and_given_to_the_group_once(cluster, machine, ns):
    disk = machine.folder / ns.namespace
    volume = claim_for(cluster, ns, **local(disk, machine.name))
    security = {"fsGroup": 2000, "runAsUser": 1000}
    pod = ns.create(pod_with(machine, volume, securityContext=security))
    await_complaint(ns, "PVC is not bound")
    bind(ns)
    await_complaint(ns, "does not exist")
    disk.mkdir(0o700)
    ns.wait_ready("p")
    ns.sh("p", "echo data >/v/file; chmod 600 /v/file")
    assert (disk / "file").stat().st_gid == 2000

    machine.stop_node()
    machine.start_node()
    debug = make.container("cat /v/file", "debug", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    ns.patch("pod", "p", {"spec": {"ephemeralContainers": [debug]}}, "ephemeralcontainers")
    eventually_equal(lambda: ns.logs("p", container="debug"), "data\n")
    ns.delete("pod", "p")
    eventually(lambda: not folder_of(machine, pod).exists())
    assert (disk / "file").stat().st_mode & 0o777 == 0o600


def test_a_volume_of_another_node_is_not_mounted(cluster, machine, ns):
    volume = claim_for(cluster, ns, **local(machine.folder, "elsewhere"))
    bind(ns)
    ns.create(pod_with(machine, volume))
    await_complaint(ns, "leaves out this node")
    assert dig(condition(ns.get("pod", "p"), "Ready"), "status") != "True"


@pytest.mark.parametrize("claimed", [False, True])
def test_a_pod_that_needs_nfs_is_rejected(cluster, machine, ns, claimed):
    volume = {"nfs": {"server": "nfs.test", "path": "/"}}
    if claimed:
        volume = claim_for(cluster, ns, **volume)
        bind(ns)
    ns.create(pod_with(machine, volume))
    message = ns.wait_phase("p", "Failed")["status"]["message"]
    assert (
        "but csi, local" if claimed else "no nfs"
    ) in message and "upstream's kubelet" in message
