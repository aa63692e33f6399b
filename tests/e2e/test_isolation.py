"""A tenant's pods cannot get out, and the host's own things stay out of the tenant."""

import base64
import json

import pytest

from harness import ApiError, consistently, dig, eventually, eventually_equal, make
from harness.webhook import host_webhook

GATED = {"schedulingGates": make.GATED}


def context(**fields):
    return {"main": {"securityContext": fields}}


def volume(**source):
    return {"volumes": [{"name": "v", **source}]}


FORBIDDEN = {
    "hostNetwork": {"hostNetwork": True},
    "hostPID": {"hostPID": True},
    "hostIPC": {"hostIPC": True},
    "hostPath": volume(hostPath={"path": "/"}),
    "nfs": volume(nfs={"server": "files.invalid", "path": "/"}),
    "csi": volume(csi={"driver": "example.com"}),
    "hostPort": {"main": {"ports": [{"containerPort": 80, "hostPort": 80}]}},
    "privileged": context(privileged=True),
    "capabilities": context(capabilities={"add": ["SYS_ADMIN"]}),
    "seccompProfile": context(seccompProfile={"type": "Unconfined"}),
    "appArmorProfile": context(appArmorProfile={"type": "Unconfined"}),
    "seLinuxOptions": context(seLinuxOptions={"user": "root"}),
    "gmsaCredentialSpecName": context(windowsOptions={"gmsaCredentialSpecName": "x"}),
    "sysctls": {"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}},
    "tcpSocket.host": {"main": {"livenessProbe": {"tcpSocket": {"host": "x.invalid", "port": 1}}}},
}


@pytest.mark.ci
@pytest.mark.parametrize("field", FORBIDDEN)
def test_a_forbidden_pod_is_refused_at_apply(tenant, ns, field):
    fields = FORBIDDEN[field] | GATED
    for obj in (make.pod("p", **fields), make.deployment("p", pod=fields)):
        with pytest.raises(ApiError, match=field) as refusal:
            ns.create(obj)
        assert refusal.value.code == 403
    assert not tenant.host_objects("pods", ns.namespace)


@pytest.fixture(scope="module")
def unguarded(module_tenant):
    """As if its administrator had removed the webhook for good."""
    config = {
        "isolation": {"pods": {"capabilities": ["NET_RAW"], "tolerations": ["gpu"]}},
        "pods": {"labels": ["team"], "serviceAccounts": {"default/uploader": "cloud"}},
    }
    return module_tenant(
        config=config, apiserver_args=["--disable-admission-plugins=ValidatingAdmissionWebhook"]
    )


def test_without_the_webhook_a_forbidden_pod_stays_pending_with_an_event(unguarded, new_namespace):
    ns = new_namespace(unguarded.api)
    for index, fields in enumerate(FORBIDDEN.values()):
        ns.create(make.pod(f"p{index}", **fields, **GATED))
    for index, field in enumerate(FORBIDDEN):
        (event,) = eventually(lambda name=f"p{index}": ns.events(name, "Forbidden"))
        assert field in event["message"]
    assert not unguarded.host_objects("pods", ns.namespace)


def test_a_privileged_ephemeral_container_never_reaches_the_host(unguarded, new_namespace):
    ns = new_namespace(unguarded.api)
    ns.create(make.pod("p"))
    ns.wait_ready("p")
    debugger = make.container(name="root", securityContext={"privileged": True})
    ns.patch("pod", "p", {"spec": {"ephemeralContainers": [debugger]}}, sub="ephemeralcontainers")
    assert "privileged" in eventually(lambda: ns.events("p", "Forbidden"))[0]["message"]
    assert not dig(unguarded.host_pod(ns.namespace, "p"), "spec.ephemeralContainers")


def test_the_administrator_can_relax_a_rule_and_pass_labels_on(unguarded, new_namespace):
    ns = new_namespace(unguarded.api)
    tolerations = [{"key": key, "operator": "Exists"} for key in ("gpu", "control-plane")]
    fields = context(capabilities={"add": ["NET_RAW"]}) | GATED
    ns.create(make.pod("p", labels={"team": "a", "app": "b"}, tolerations=tolerations, **fields))
    copy = eventually(lambda: unguarded.host_pod(ns.namespace, "p"))
    plain = {k: v for k, v in copy["metadata"]["labels"].items() if ".sublet.dev/" not in k}
    ours = {"sublet.dev/tenant": unguarded.name, "sublet.dev/namespace": ns.namespace}
    assert plain == ours | {"team": "a", "sidecar.istio.io/inject": "false"}
    assert {"gpu", "control-plane"} & {t["key"] for t in copy["spec"]["tolerations"]} == {"gpu"}
    assert "tolerations[1]" in eventually(lambda: ns.events("p", "FieldIgnored"))[0]["message"]


def cloud_and_mesh(pod):
    """Adds a sidecar, and to the pods of one account a token, as a cloud's webhook does."""
    patch = [{"op": "add", "path": "/spec/containers/-", "value": make.container(name="proxy")}]
    if pod["spec"]["serviceAccountName"] == "cloud":
        source = {"serviceAccountToken": {"audience": "sts.cloud.invalid", "path": "token"}}
        token = {"name": "cloud", "projected": {"sources": [source]}}
        mount = {"name": "cloud", "mountPath": "/cloud"}
        patch.append({"op": "add", "path": "/spec/volumes/-", "value": token})
        patch.append({"op": "add", "path": "/spec/containers/0/volumeMounts/-", "value": mount})
    return patch


def test_a_mapped_account_gets_cloud_identity_and_injections_stay_hidden(unguarded):
    ns = unguarded.api
    unguarded.host.create(make.obj("v1", "ServiceAccount", "cloud"))
    ns.create(make.obj("v1", "ServiceAccount", "uploader"))
    with host_webhook(unguarded.host, cloud_and_mesh):
        ns.create(make.pod("mapped", serviceAccountName="uploader"))
        ns.create(make.pod("plain"))
        pod = ns.wait_ready("mapped")
        ns.wait_ready("plain")
    assert len(unguarded.host_pod("default", "mapped")["spec"]["containers"]) == 2
    assert "proxy" not in json.dumps(pod["status"]["containerStatuses"] + pod["spec"]["containers"])
    assert not [event for event in ns.events("mapped") if "proxy" in json.dumps(event)]
    claims = json.loads(
        base64.urlsafe_b64decode(ns.sh("mapped", "cat /cloud/token").split(".")[1] + "==")
    )
    assert claims["sub"] == f"system:serviceaccount:{unguarded.host.namespace}:cloud"
    assert ns.sh("plain", "ls /cloud 2>/dev/null; echo none") == "none\n"
    unguarded.assert_quiet(3)


@pytest.mark.ci
def test_no_name_or_key_reaches_or_poses_as_the_hosts(tenant, ns, on_host):
    on_host(make.obj("v1", "ServiceAccount", ns.namespace))
    ns.create(make.obj("v1", "ServiceAccount", ns.namespace))
    ns.create(make.pod("victim"))
    token = eventually(lambda: tenant.host_object("secrets", ns.namespace, "victim"))
    keys = {"sublet.dev/tenant": "other", "sublet.dev/name": "victim", "sublet.dev/role": "links"}
    ns.create(
        make.pod(
            "p",
            labels=keys,
            annotations=keys,
            serviceAccountName=ns.namespace,
            priorityClassName="system-node-critical",
            **volume(secret={"secretName": token["metadata"]["name"]}),
            **GATED,
        )
    )
    copy = eventually(lambda: tenant.host_pod(ns.namespace, "p"))
    assert copy["metadata"]["labels"]["sublet.dev/tenant"] == tenant.name
    assert "sublet.dev/role" not in copy["metadata"]["annotations"]
    assert (copy["spec"]["serviceAccountName"], copy["spec"]["priority"]) == ("default", 0)
    assert not tenant.host.find("secret", copy["spec"]["volumes"][0]["secret"]["secretName"])


def test_two_tenants_in_one_host_namespace_never_meet(unguarded, new_tenant):
    second = new_tenant(flags=["--host-namespace", unguarded.host.namespace])
    term = {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    term["labelSelector"] = {"matchLabels": {"app": "twin"}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    views = [tenant.api.new_namespace("twins") for tenant in (unguarded, second)]
    for index, ns in enumerate(views):
        ns.create(make.configmap("c", {"WHO": str(index)}))
        main = {"envFrom": [{"configMapRef": {"name": "c"}}]}
        ns.create(make.pod("p", labels={"app": "twin"}, affinity=apart, main=main))
        ns.create(make.service("twin"))
    addresses = [dig(ns.wait_ready("p"), "status.podIP") for ns in views]
    assert [ns.sh("p", "echo $WHO") for ns in views] == ["0\n", "1\n"]

    def backends():
        slices = unguarded.host.list("endpointslices", labelSelector="sublet.dev/namespace=twins")
        return sorted([e["addresses"][0] for e in s["endpoints"] or []] for s in slices)

    eventually_equal(backends, sorted([address] for address in addresses))
    views[1].delete("pod", "p")
    views[1].wait_gone("pod", "p")
    consistently(lambda: dig(views[0].get("pod", "p"), "status.phase") == "Running", 2)


@pytest.mark.ci
def test_a_deleted_namespace_leaves_nothing_even_if_serve_is_killed(new_tenant):
    tenant = new_tenant(config={"isolation": {"storageClasses": ["*", ""]}})
    ns = tenant.api.new_namespace("doomed")
    ns.create(make.configmap("c", {"A": "1"}))
    ns.create(make.secret("s", {"B": "2"}))
    sources = [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}}]
    ns.create(make.deployment("web", 2, pod={"main": {"envFrom": sources}}))
    ns.create(make.service("web"))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    ns.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=claim))
    ns.wait("deployment", "web", lambda d: dig(d, "status.readyReplicas") == 2)
    kinds = ["pods", "configmaps", "secrets", "services", "persistentvolumeclaims"]

    def left():
        selector = "sublet.dev/namespace=doomed"
        return [kind for kind in kinds if tenant.host.list(kind, labelSelector=selector)]

    eventually_equal(left, kinds)
    ns.delete("namespace", "doomed")
    tenant.kill()
    tenant.start()
    ns.wait_gone("namespace", "doomed")
    eventually_equal(left, [])
