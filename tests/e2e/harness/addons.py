"""What a cloud gives a cluster: volumes, snapshots, Ingress addresses, routes and certificates.

Every process may start them. One at a time does the work, and another takes over when it ends.
"""

import contextlib
import fcntl
import shutil
import threading
import time

from . import lab, make
from .api import ApiError
from .objects import condition, dig

DRIVER = "lab.local/folders"
STANDARD, FAST, INGRESS_CLASS, SNAPSHOT_CLASS = "lab-standard", "lab-fast", "lab", "lab-snapshots"
LASTING = "lab-lasting"
INGRESS_ADDRESS = "192.0.2.80"
SNAPSHOT_API = "snapshot.storage.k8s.io/v1"
ROUTE_API, CERTIFICATE_API = "gateway.networking.k8s.io/v1", "cert-manager.io/v1"

# The same classes, for a tenant that may not read them.
CLASSES = {
    "storageClasses": [
        {"name": STANDARD, "default": True, "volumeBindingMode": "WaitForFirstConsumer"},
        {"name": FAST, "allowVolumeExpansion": True},
    ],
    "ingressClasses": [{"name": INGRESS_CLASS, "default": True}],
    "snapshotClasses": [{"name": SNAPSHOT_CLASS, "default": True}],
}


def definition(api_version, kind, plural, scope="Namespaced"):
    """A CustomResourceDefinition that takes any fields."""
    group, version = api_version.split("/")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
    }
    approval = {"api-approved.kubernetes.io": "unapproved, for tests"}
    api = "apiextensions.k8s.io/v1"
    name = f"{plural}.{group}"
    return make.obj(api, "CustomResourceDefinition", name, annotations=approval, spec=spec)


def define(api, *args):
    establish(api, definition(*args))


def establish(api, crd):
    name = api.apply(crd)["metadata"]["name"]
    api.wait("crd", name, lambda crd: dig(condition(crd, "Established"), "status") == "True")


def install(host, ingress_controller="lab.local/ingress"):
    """The classes and definitions. They stay on the host afterwards, for other processes."""

    def default(prefix):
        return {prefix + ".kubernetes.io/is-default-class": "true"}

    define(host, SNAPSHOT_API, "VolumeSnapshotClass", "volumesnapshotclasses", "Cluster")
    define(host, SNAPSHOT_API, "VolumeSnapshotContent", "volumesnapshotcontents", "Cluster")
    define(host, SNAPSHOT_API, "VolumeSnapshot", "volumesnapshots")
    define(host, ROUTE_API, "HTTPRoute", "httproutes")
    define(host, CERTIFICATE_API, "Certificate", "certificates")
    storage = ("storage.k8s.io/v1", "StorageClass")
    late = {"volumeBindingMode": "WaitForFirstConsumer"}
    ingress = ("networking.k8s.io/v1", "IngressClass", INGRESS_CLASS, None, default("ingressclass"))
    snapshot = (SNAPSHOT_API, "VolumeSnapshotClass", SNAPSHOT_CLASS, None)
    for obj in [
        make.obj(*storage, STANDARD, None, default("storageclass"), provisioner=DRIVER, **late),
        make.obj(*storage, FAST, provisioner=DRIVER, allowVolumeExpansion=True),
        make.obj(*storage, LASTING, provisioner=DRIVER, reclaimPolicy="Retain"),
        make.obj(*ingress, spec={"controller": ingress_controller}),
        make.obj(*snapshot, default("snapshot.storage"), driver=DRIVER, deletionPolicy="Delete"),
    ]:
        host.apply(obj)


def _folder(name):
    return lab.folder() / "volumes" / name


def _reference(obj):
    names = {key: obj["metadata"][key] for key in ("namespace", "name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **names}


def set_status(ns, obj, status):
    if any(dig(obj, "status", {}).get(key) != value for key, value in status.items()):
        ns.patch(obj["kind"], obj["metadata"]["name"], {"status": status}, sub="status")


def _ready(obj, kind):
    generation = obj["metadata"]["generation"]
    message = f"{obj['metadata']['name']} is in order"
    return [{"type": kind, "status": "True", "observedGeneration": generation, "message": message}]


def _fill(ns, folder, source):
    if not source:
        folder.mkdir(parents=True, exist_ok=True)
    elif source["kind"] == "VolumeSnapshot":
        name = ns.get("volumesnapshot", source["name"])["status"]["boundVolumeSnapshotContentName"]
        handle = ns.get("volumesnapshotcontent", name)["status"]["snapshotHandle"]
        shutil.copytree(_folder(handle), folder, dirs_exist_ok=True)
    else:
        name = ns.get("pvc", source["name"])["spec"]["volumeName"]
        shutil.copytree(_folder(name), folder, dirs_exist_ok=True)
    folder.chmod(0o777)


def _claim(ns, claim):
    spec, notes = claim["spec"], dig(claim, "metadata.annotations", {})
    size = {"storage": spec["resources"]["requests"]["storage"]}
    if notes.get("volume.kubernetes.io/storage-provisioner") != DRIVER:
        return
    if dig(claim, "status.phase") == "Bound" and claim["status"]["capacity"] != size:
        ns.patch("pv", spec["volumeName"], {"spec": {"capacity": size}})
        set_status(ns, claim, {"capacity": size})
    elif not spec.get("volumeName"):
        name = "pvc-" + claim["metadata"]["uid"]
        _fill(ns, _folder(name), spec.get("dataSource"))
        volume = {key: spec[key] for key in ("accessModes", "storageClassName")} | {
            "capacity": size,
            "claimRef": _reference(claim),
            "hostPath": {"path": str(_folder(name))},
            "persistentVolumeReclaimPolicy": "Delete",
        }
        made_by = {"pv.kubernetes.io/provisioned-by": DRIVER}
        ns.create(make.obj("v1", "PersistentVolume", name, annotations=made_by, spec=volume))


def _discard(api, obj):
    api.delete(obj["kind"], obj["metadata"]["name"])
    shutil.rmtree(_folder(obj["metadata"]["name"]), ignore_errors=True)


def _volume(api, volume):
    made_by = dig(volume, "metadata.annotations", {}).get("pv.kubernetes.io/provisioned-by")
    if made_by == DRIVER and dig(volume, "status.phase") == "Released":
        _discard(api, volume)


def _take(ns, snapshot):
    """Returns the new content and its size, or None if the snapshot's class does not exist."""
    class_name = dig(snapshot, "spec.volumeSnapshotClassName") or SNAPSHOT_CLASS
    chosen = ns.find("volumesnapshotclass", class_name)
    if not chosen:
        return None
    name = "snapcontent-" + snapshot["metadata"]["uid"]
    claim = ns.get("pvc", snapshot["spec"]["source"]["persistentVolumeClaimName"])
    shutil.copytree(_folder(claim["spec"]["volumeName"]), _folder(name), dirs_exist_ok=True)
    spec = {
        "volumeSnapshotRef": _reference(snapshot),
        "deletionPolicy": chosen["deletionPolicy"],
        "driver": DRIVER,
        "source": {"volumeHandle": claim["spec"]["volumeName"]},
    }
    content = ns.apply(make.obj(SNAPSHOT_API, "VolumeSnapshotContent", name, spec=spec))
    set_status(ns, content, {"snapshotHandle": name})
    patch = {"spec": {"volumeSnapshotClassName": class_name}}
    ns.patch("volumesnapshot", snapshot["metadata"]["name"], patch)
    return content, {"restoreSize": claim["status"]["capacity"]["storage"]}


def _bind(ns, snapshot, name):
    """To a content that was made by hand, which must name the snapshot and no other."""
    content, reference = ns.get("volumesnapshotcontent", name), _reference(snapshot)
    if not content["spec"]["volumeSnapshotRef"].items() <= reference.items():
        return None
    ns.patch("volumesnapshotcontent", name, {"spec": {"volumeSnapshotRef": reference}})
    set_status(ns, content, {"snapshotHandle": content["spec"]["source"]["snapshotHandle"]})
    return content, {}


def _snapshot(ns, snapshot):
    if dig(snapshot, "status.readyToUse"):
        return
    given = dig(snapshot, "spec.source.volumeSnapshotContentName")
    made = _bind(ns, snapshot, given) if given else _take(ns, snapshot)
    if not made:
        error = {"message": "its class does not exist, or its content is another's"}
        set_status(ns, snapshot, {"readyToUse": False, "error": error})
        return
    content, size = made
    status = {
        "readyToUse": True,
        "boundVolumeSnapshotContentName": content["metadata"]["name"],
        "creationTime": snapshot["metadata"]["creationTimestamp"],
    }
    set_status(ns, snapshot, status | size)


def _content(api, content):
    owner = content["spec"]["volumeSnapshotRef"]
    if content["spec"]["deletionPolicy"] == "Retain":
        return
    if not api.within(owner["namespace"]).find("volumesnapshot", owner["name"]):
        _discard(api, content)


def _ingress(ns, ingress):
    """An Ingress gets its address once the Secrets that it names are there."""
    if dig(ingress, "spec.ingressClassName") == INGRESS_CLASS:
        for tls in dig(ingress, "spec.tls", []):
            ns.get("secret", tls["secretName"])
        set_status(ns, ingress, {"loadBalancer": {"ingress": [{"ip": INGRESS_ADDRESS}]}})


def _load_balancer(ns, service):
    """Only a name: the node would take over an address."""
    if service["spec"]["type"] == "LoadBalancer" and not dig(service, "spec.loadBalancerClass"):
        hostname = service["metadata"]["uid"] + ".lb.test"
        set_status(ns, service, {"loadBalancer": {"ingress": [{"hostname": hostname}]}})


def _route(ns, route):
    accepted = {"controllerName": "lab.local/gateway", "conditions": _ready(route, "Accepted")}
    parents = [{"parentRef": parent} | accepted for parent in route["spec"]["parentRefs"]]
    set_status(ns, route, {"parents": parents})


def _certificate(ns, certificate):
    if dig(certificate, "status.conditions") != _ready(certificate, "Ready"):
        spec = certificate["spec"]
        data = {"tls.crt": "for " + " ".join(spec["dnsNames"]), "tls.key": "key"}
        ns.apply(make.secret(spec["secretName"], data, type="kubernetes.io/tls"))
        set_status(ns, certificate, {"conditions": _ready(certificate, "Ready")})


STORAGE = {
    "pvc": _claim,
    "pv": _volume,
    "volumesnapshot": _snapshot,
    "volumesnapshotcontent": _content,
}
CONTROLLERS = STORAGE | {
    "ingress": _ingress,
    "service": _load_balancer,
    "httproute": _route,
    "certificate": _certificate,
}


def pass_over(host, controllers):
    for kind, controller in controllers.items():
        for obj in host.within(None).list(kind):
            # What it needs may not exist yet, or any more.
            with contextlib.suppress(ApiError, KeyError, OSError):
                controller(host.within(dig(obj, "metadata.namespace")), obj)


def _work(host, stopped):
    with (lab.folder() / "addons.lock").open("w") as lock:
        while not stopped.is_set():
            with contextlib.suppress(ApiError, OSError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                pass_over(host, CONTROLLERS)
            time.sleep(0.5)


@contextlib.contextmanager
def running():
    stopped = threading.Event()
    worker = threading.Thread(target=_work, args=(lab.host(), stopped), daemon=True)
    worker.start()
    yield
    stopped.set()
    worker.join()
