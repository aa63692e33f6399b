"""A tenant with large objects, a store over its quota, a full volume, and lists that hang."""

import base64
import contextlib
import re
import shutil
import threading

import pytest

from harness import condition, dig, eventually, eventually_equal, kinds, lab, make, mocks
from harness.api import ApiError
from harness.disks import small_disk
from harness.verbs import PodTenant

LARGE = "x" * 900_000
# Well before the API server gives up on a conversion webhook, after 30 s.
PROMPTLY = 12


def hold_workloads(ns):
    ns.create(make.configmap("mounted", {"a": "1"}))
    mount = {"volumes": [{"name": "v", "configMap": {"name": "mounted"}}]}
    ns.create(make.deployment("web", pod=mount))
    ns.create(make.pod("single"))
    ns.create(kinds.claim("data"))
    ns.wait("pvc", "data", kinds.is_bound)
    ns.wait_ready("single")
    ns.wait("deployment", "web", lambda deployment: dig(deployment, "status.readyReplicas"))


def delete_workloads(tenant, ns):
    ns.delete("pod", "single")
    ns.wait_gone("pod", "single")
    ns.delete("namespace", ns.namespace)
    ns.wait_gone("namespace", ns.namespace)
    eventually_equal(lambda: tenant.host_objects("pods", ns.namespace), [])
    eventually_equal(lambda: tenant.host.list("pvc"), [])


@pytest.mark.ci
def test_a_tenant_over_its_quota_starts_wakes_and_deletes(new_tenant, lab_addons):
    tenant = new_tenant()
    ns = tenant.api.new_namespace()
    hold_workloads(ns)
    for index in range(20):
        ns.create(make.secret(f"release-{index}", {"a": LARGE}))
    tenant.settle()
    tenant.stop()
    tenant.config, tenant.flags = {"store": {"quota": "16Mi"}}, ["--sleep-after=3s"]
    writes = tenant.record_writes()
    tenant.start().fall_asleep()
    with pytest.raises(ApiError, match="storage quota is exceeded: its objects take 1. of 16 MiB"):
        ns.create(make.configmap("new", {}))
    assert not writes.all()

    ns.patch("configmap", "mounted", {"data": {"a": "2"}})
    eventually_equal(
        lambda: tenant.host_object("configmaps", ns.namespace, "mounted")["data"], {"a": "2"}
    )
    delete_workloads(tenant, ns)
    tenant.api.create(make.secret("fits", {"a": LARGE}))


def test_pods_and_namespaces_are_deleted_on_a_nearly_full_volume(new_tenant, lab_addons):
    tenant = new_tenant(start=False)
    with small_disk(tenant.data_dir):
        ns = tenant.start().api.new_namespace()
        hold_workloads(ns)
        free = shutil.disk_usage(tenant.data_dir).free
        (tenant.data_dir / "ballast").write_bytes(bytes(free - (2 << 20)))
        with pytest.raises(ApiError, match="the disk is full"):
            ns.create(make.configmap("new", {}))
        delete_workloads(tenant, ns)
        tenant.stop()


def add_converted_kind(api, plural, port):
    """Its one object is stored as v1, so a list of the preferred v2 needs the webhook."""
    schema = {"served": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    authority = base64.b64encode((lab.folder() / "pki/ca.crt").read_bytes()).decode()
    client = {"url": f"https://{lab.NODE_IP}:{port}/{plural}", "caBundle": authority}
    spec = {
        "group": "hanging.example.com",
        "scope": "Namespaced",
        "names": {"plural": plural, "kind": plural.title()},
        "versions": [schema | {"name": name, "storage": name == "v1"} for name in ("v1", "v2")],
        "conversion": {
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client},
        },
    }
    name = f"{plural}.hanging.example.com"
    api.create(make.obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec))
    api.wait("customresourcedefinition", name, lambda crd: condition(crd, "Established"))


@pytest.mark.parametrize("count", [1, 110])
def test_pods_reach_the_host_while_lists_hang(new_tenant, count):
    tenant = new_tenant(config={"isolation": {"egress": {"urls": [f"{lab.NODE_IP}/32"]}}})
    plurals, asked, over = [f"things{index}" for index in range(count)], set(), threading.Event()

    def hang(request):
        asked.add(request.path)
        over.wait()
        return 500, {}, b""

    with mocks.serving(hang, tls=True) as port, contextlib.ExitStack() as stack:
        stack.callback(over.set)
        for plural in plurals:
            add_converted_kind(tenant.api, plural, port)
        for plural in plurals:
            path = f"/apis/hanging.example.com/v1/namespaces/default/{plural}"
            tenant.api.request(
                "POST", path, make.obj("hanging.example.com/v1", plural.title(), "a")
            )
        tenant.stop()
        asked.clear()
        tenant.start()
        eventually(lambda: len(asked) >= min(count, 96), "the lists to hang", timeout=180)

        ns, gated = tenant.api.within("default"), {"schedulingGates": make.GATED}
        ns.create(make.deployment("web", pod=gated))
        ns.create(make.pod("single", **gated))
        eventually(
            lambda: len(tenant.host_objects("pods", "default")) == 2, "the pods", timeout=PROMPTLY
        )


def test_a_default_tenant_is_refused_before_it_runs_out_of_memory(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create()
        api = tenant.api()
        page = api.kubectl("get", "--raw", "/metrics").stdout
        assert float(re.findall(r"^go_gc_gomemlimit_bytes (.*)", page, re.M)[0]) == 1760 << 20

        with pytest.raises(ApiError, match="its objects take 25. of 256 MiB"):
            for index in range(962):
                api.create(make.secret(f"release-{index}", {"a": LARGE[:500_000]}))
        api.close()
        tenant.run("pause")
        tenant.run("resume")
        api = tenant.api()
        assert len(api.list("secrets")) == index
        api.delete("secret", "release-0")
        api.delete("secret", "release-1")
        api.create(make.secret("fits", {"a": LARGE[:500_000]}))
        api.close()
        assert dig(tenant.pod(), "status.containerStatuses")[0]["restartCount"] == 0
        assert "ended by signal" not in tenant.host.logs("sublet-0")
