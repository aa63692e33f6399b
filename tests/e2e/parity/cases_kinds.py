"""Storage, Ingresses, budgets, and the examples of docs/how-to/sync-custom-resources.md."""

import base64
import re

import pytest
import yaml

from harness import ApiError, addons, dig, eventually, kinds, lab, make
from parity.case import case, configure


def documented_examples():
    page = (lab.ROOT / "docs/how-to/sync-custom-resources.md").read_text()
    blocks = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.S))
    return [kind for block in blocks for kind in dig(block, "toHost.customResources", [])]


configure(
    {
        "toHost": {"customResources": documented_examples()},
        "isolation": {"hostnames": ["*.example.com"]},
    },
    namespace_only={"classes": addons.CLASSES},
)
with_addons = case(needs="lab_addons")


def run(ns, name, claim, script):
    ns.create(kinds.pod_with_claim(name, claim, script))
    ns.wait_phase(name, "Succeeded")


def notes(claim):
    return claim["metadata"]["annotations"] | {"sublet.dev/bound-in": None}


def create_once_served(ns, obj):
    """A tenant that has just started may still be getting the definition."""
    return eventually(lambda: ns.create(obj))


@with_addons
def a_claim_binds_to_a_volume_that_names_it(ns):
    uid = ns.create(kinds.claim("data"))["metadata"]["uid"]
    claim = ns.wait("pvc", "data", kinds.is_bound)
    assert claim["spec"]["volumeName"] == "pvc-" + uid
    spec = ns.wait("pv", "pvc-" + uid, kinds.is_bound)["spec"]
    assert [spec["claimRef"][key] for key in ("namespace", "name", "uid")] == [
        ns.namespace,
        "data",
        uid,
    ]
    shown = ("capacity", "accessModes", "storageClassName", "persistentVolumeReclaimPolicy")
    finalizers = [name for name in claim["metadata"]["finalizers"] if "sublet.dev/" not in name]
    return [claim["status"], notes(claim), finalizers, *map(spec.get, shown)]


@with_addons
def a_claim_of_the_default_class_waits_for_its_first_pod(ns):
    ns.wait("storageclass", addons.STANDARD)
    ns.create(kinds.claim("data", None))
    eventually(lambda: ns.events("data", "WaitForFirstConsumer"))
    assert not kinds.is_bound(ns.get("pvc", "data"))
    run(ns, "first", "data", "touch /data/file")
    claim = ns.wait("pvc", "data", kinds.is_bound)
    assert claim["spec"]["storageClassName"] == addons.STANDARD
    return notes(claim)


@with_addons
def data_outlasts_a_pod_that_came_before_its_claim(ns):
    ns.create(kinds.pod_with_claim("writer", "data", "echo kept >/data/file"))
    message = eventually(lambda: ns.events("writer", "FailedScheduling"))[0]["message"]
    assert 'persistentvolumeclaim "data" not found' in message
    ns.create(kinds.claim("data"))
    ns.wait_phase("writer", "Succeeded")
    ns.delete("pod", "writer")
    run(ns, "reader", "data", "grep kept /data/file")


@with_addons
def a_claim_that_is_deleted_and_made_again_is_empty(ns):
    ns.create(kinds.claim("data"))
    run(ns, "writer", "data", "touch /data/file")
    volume = ns.wait("pvc", "data", kinds.is_bound)["spec"]["volumeName"]
    ns.delete("pod", "writer")
    ns.delete("pvc", "data")
    eventually(lambda: ns.create(kinds.claim("data")))
    run(ns, "reader", "data", "test ! -e /data/file")
    ns.wait_gone("pv", volume)


@with_addons
def a_claim_grows_only_if_its_class_allows(ns):
    bigger = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    ns.create(kinds.claim("fast"))
    ns.create(kinds.claim("fixed", addons.STANDARD))
    run(ns, "user", "fixed", "true")
    ns.wait("pvc", "fixed", kinds.is_bound)
    with pytest.raises(ApiError, match="must support resize") as refusal:
        ns.patch("pvc", "fixed", bigger)
    volume = ns.wait("pvc", "fast", kinds.is_bound)["spec"]["volumeName"]
    ns.patch("pvc", "fast", bigger)
    ns.wait("pvc", "fast", lambda claim: dig(claim, "status.capacity.storage") == "2Gi")
    ns.wait("pv", volume, lambda pv: dig(pv, "spec.capacity.storage") == "2Gi")
    return refusal.value.code


@with_addons
def a_claim_is_cloned_and_restored_from_a_snapshot(ns):
    ns.create(kinds.claim("data"))
    run(ns, "writer", "data", "echo kept >/data/file")
    create_once_served(ns, kinds.snapshot("copy", persistentVolumeClaimName="data"))
    group = addons.SNAPSHOT_API.partition("/")[0]
    sources = {
        "clone": {"kind": "PersistentVolumeClaim", "name": "data"},
        "restored": {"apiGroup": group, "kind": "VolumeSnapshot", "name": "copy"},
    }
    for name, source in sources.items():
        ns.create(kinds.claim(name, dataSource=source))
        ns.create(kinds.pod_with_claim(name, name, "grep kept /data/file"))
    for name in sources:
        ns.wait_phase(name, "Succeeded")


@with_addons
def a_snapshot_made_before_its_claim_gets_a_content_that_goes_with_it(ns):
    made = create_once_served(ns, kinds.snapshot("copy", persistentVolumeClaimName="data"))
    ns.create(kinds.claim("data"))
    snapshot = ns.wait("volumesnapshot", "copy", lambda s: dig(s, "status.readyToUse"))
    name = snapshot["status"]["boundVolumeSnapshotContentName"]
    assert name == "snapcontent-" + made["metadata"]["uid"]
    owner = ns.wait("volumesnapshotcontent", name)["spec"]["volumeSnapshotRef"]
    assert (owner["namespace"], owner["name"]) == (ns.namespace, "copy")
    ns.wait("volumesnapshotclass", addons.SNAPSHOT_CLASS)
    ns.delete("volumesnapshot", "copy")
    ns.wait_gone("volumesnapshotcontent", name)
    return snapshot["spec"], snapshot["status"]["restoreSize"]


@with_addons
def an_ephemeral_volume_has_one_claim_that_goes_with_its_pod(ns):
    template = {"volumeClaimTemplate": {"spec": kinds.claim("")["spec"]}}
    pod = kinds.pod_with_claim("p", "", "touch /data/file")
    pod["spec"]["volumes"] = [{"name": "data", "ephemeral": template}]
    ns.create(pod)
    ns.wait_phase("p", "Succeeded")
    assert [claim["metadata"]["name"] for claim in ns.list("pvc")] == ["p-data"]
    ns.delete("pod", "p")
    ns.wait_gone("pvc", "p-data")


@with_addons
def a_stateful_pod_finds_its_data_again(ns):
    script = "trap exit TERM; echo >>/data/starts; sleep 600 & wait"
    probe = {"exec": {"command": ["test", "-s", "/data/starts"]}, "periodSeconds": 1}
    main = {"volumeMounts": [{"name": "data", "mountPath": "/data"}], "readinessProbe": probe}
    claims = [kinds.claim("data")]
    ns.create(make.statefulset("db", 1, script, {"main": main}, volumeClaimTemplates=claims))
    ns.wait_ready("db-0")
    ns.delete("statefulset", "db")
    ns.wait_gone("pod", "db-0")
    run(ns, "reader", "data-db-0", "test -s /data/starts")


@with_addons
def an_ingress_of_the_default_class_gets_an_address(ns):
    ns.wait("ingressclass", addons.INGRESS_CLASS)
    ns.create(kinds.ingress("web"))
    ingress = ns.wait("ingress", "web", lambda i: dig(i, "status.loadBalancer.ingress"))
    return ingress["spec"], ingress["status"]


@with_addons
def an_ingress_made_before_its_secret_gets_it(ns):
    tls = [{"hosts": ["web.example.com"], "secretName": "tls"}]
    ns.create(kinds.ingress("web", ingressClassName=addons.INGRESS_CLASS, tls=tls))
    ns.create(make.secret("tls", {"tls.crt": "a", "tls.key": "b"}, type="kubernetes.io/tls"))
    return ns.wait("ingress", "web", lambda i: dig(i, "status.loadBalancer.ingress"))["status"]


@case()
def a_budget_stops_an_eviction(ns):
    ns.create(make.pod("web", labels={"app": "web"}))
    ns.create(kinds.budget("web", minAvailable=1))
    budget = ns.wait("pdb", "web", lambda b: dig(b, "status.currentHealthy") == 1)
    with pytest.raises(ApiError, match="disruption budget") as refusal:
        ns.post("pod", "web", "eviction", make.obj("policy/v1", "Eviction", "web"))
    return refusal.value.code, budget["status"]["disruptionsAllowed"]


@with_addons
def a_route_is_accepted_in_its_own_generations(ns):
    def accepted(route):
        return route["status"]["parents"][0]["conditions"][0]["observedGeneration"]

    spec = {
        "parentRefs": [{"namespace": "gateways", "name": "public"}],
        "hostnames": ["web.example.com"],
        "rules": [{"backendRefs": [{"name": "web", "port": 80}]}],
    }
    create_once_served(ns, make.obj(addons.ROUTE_API, "HTTPRoute", "web", spec=spec))
    ns.wait("httproute", "web", lambda route: accepted(route) == 1)
    for name in "abc":
        ns.patch("httproute", "web", {"spec": {"hostnames": [name + ".example.com"]}})
    return ns.wait("httproute", "web", lambda route: accepted(route) == 4)["status"]


@with_addons
def a_certificate_yields_a_secret_that_a_pod_can_use(ns):
    spec = {
        "secretName": "tls",
        "dnsNames": ["web.example.com"],
        "issuerRef": {"kind": "ClusterIssuer", "name": "letsencrypt"},
    }
    create_once_served(ns, make.obj(addons.CERTIFICATE_API, "Certificate", "web", spec=spec))
    pod = kinds.pod_with_claim("user", "", "grep web.example.com /data/tls.crt")
    pod["spec"]["volumes"] = [{"name": "data", "secret": {"secretName": "tls"}}]
    ns.wait("secret", "tls")
    ns.create(pod)
    ns.wait_phase("user", "Succeeded")
    ns.patch("certificate", "web", {"spec": {"dnsNames": ["new.example.com"]}})
    secret = ns.wait("secret", "tls", lambda s: b"new" in base64.b64decode(s["data"]["tls.crt"]))
    assert not ns.events("tls")
    return secret["data"], secret["type"]
