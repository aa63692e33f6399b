"""The verbs say what they are about to do, and take nothing away unasked."""

import json

import pytest
import yaml

from harness import consistently, dig, eventually, lab, make
from harness.verbs import PodTenant, sublet


@pytest.fixture
def paused(host, lab_addons):
    """It has all of its objects, and no pod."""
    with PodTenant("lab.local/sublet:1") as tenant:
        tenant.create(paused=True, config={"sync": {"ingresses": False}}, sleepAfter="1h")
        yield tenant
        host.delete("namespace", tenant.host.namespace, missing_ok=True)


@pytest.fixture(scope="module")
def running(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(config={"isolation": {"hostnames": ["*"]}})
        yield tenant


@pytest.mark.ci
def test_create_and_upgrade_say_what_changes(paused):
    before, file = paused.stored_settings(), paused.settings({"sleepAfter": "2h"})
    changes = ["  config.sync.ingresses: false -> (not set)", "  sleepAfter: 1h -> 2h"]

    for flags, parse in [([], yaml.safe_load), (["-o", "json"], json.loads)]:
        done = paused.run("create", *file, "--dry-run", *flags)
        assert done.stderr.splitlines()[1:] == changes
        assert json.loads(parse(done.stdout)["items"][0]["data"]["settings.json"])["paused"]
    assert (
        "image: lab.local/sublet:1 -> a:2"
        in paused.run("upgrade", "--image=a:2", "--dry-run").stderr
    )
    assert paused.stored_settings() == before

    assert paused.run("create", *file).stderr.splitlines()[1:3] == changes
    assert "no setting" in paused.run("create", *file).stderr
    assert "image: lab.local/sublet:1 -> a:2" in paused.run("upgrade", "--image=a:2").stderr


@pytest.mark.ci
def test_delete_leaves_a_namespace_with_others_objects(host, paused):
    theirs = [make.configmap("theirs", {}), make.obj("v1", "PodTemplate", "theirs")]
    theirs[1]["template"] = {"spec": make.pod("any")["spec"]}
    for obj in theirs:
        paused.host.create(obj)

    assert (
        "stays, because it holds what is not the tenant's: ConfigMap theirs, PodTemplate theirs\n"
        in paused.run("delete").stdout
    )
    assert not paused.listed() and not paused.host.list("pvc")
    paused.host.delete("configmap", "theirs")
    assert "PodTemplate theirs" in paused.run("delete").stdout
    paused.host.delete("podtemplate", "theirs")
    paused.run("delete")
    assert not host.find("namespace", paused.host.namespace)


def test_a_ttl_needs_a_manager(paused):
    with lab.exclusive("manager"):
        assert "no manager runs" in paused.refused("create", "--ttl=100h")
        assert paused.stored_settings()["ttl"] == "0"
        assert "no effect until" in paused.run("create", "--ttl=100h", "--force").stderr


def test_a_new_count_in_the_quota_waits_while_it_is_exceeded(paused):
    key = "count/networkpolicies.networking.k8s.io"
    paused.host.patch("resourcequota", "sublet", {"spec": {"hard": {key: None}}})
    paused.host.create(
        make.obj("networking.k8s.io/v1", "NetworkPolicy", "second", spec={"podSelector": {}})
    )
    low = paused.settings({"quota": {"hard": {key: 1}}})
    said = paused.run("create", *low, code=1).stderr
    assert "networkpolicies: the host has 2" in said and f"{{{key}: 4}}" in said
    paused.host.delete("networkpolicy", "second")


def test_losing_one_owner_erases_no_volume(running):
    api = running.api()
    size = {"requests": {"storage": "1Mi"}}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
    api.create(make.obj("v1", "PersistentVolumeClaim", "data", spec=spec))
    (claim,) = eventually(lambda: running.workloads("pvc"))

    def owners():
        now = running.host.get("pvc", claim["metadata"]["name"])["metadata"]
        assert now["uid"] == claim["metadata"]["uid"] and "deletionTimestamp" not in now
        return {owner["name"] for owner in now["ownerReferences"]}

    running.host.delete("configmap", "sublet-volumes")
    eventually(lambda: owners() == {"sublet"}, timeout=30)
    consistently(owners, 1)
    running.run("create")
    eventually(lambda: owners() == {"sublet", "sublet-volumes"})


def test_an_upgrade_waits_for_what_it_would_withdraw(running):
    tenant, other = running, f"{running.image}-next"
    lab.ctr_images("tag", "--force", tenant.image, other)
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rule = {
        "host": "shop.test",
        "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
    }
    tenant.api().create(make.obj("networking.k8s.io/v1", "Ingress", "shop", spec={"rules": [rule]}))
    (copy,) = eventually(lambda: tenant.workloads("ingresses"))
    # The settings of a tenant from before names had to be granted.
    before = json.dumps(tenant.stored_settings() | {"config": {}})
    tenant.host.patch("configmap", "sublet", {"data": {"settings.json": before}})

    for verb in ("upgrade", "create"):
        said = tenant.run(verb, "--image", other, code=1).stderr
        assert "Ingress default/shop: it loses the host name shop.test" in said
    assert dig(tenant.pod(), "spec.initContainers")[0]["image"] == tenant.image

    keep = json.loads(said.partition("a file with: ")[2].splitlines()[0])
    tenant.run("upgrade", "--image", other, *tenant.settings(keep))
    assert dig(tenant.pod(), "spec.initContainers")[0]["image"] == other
    consistently(
        lambda: tenant.workloads("ingresses")[0]["metadata"]["uid"] == copy["metadata"]["uid"], 2
    )

    tenant.run("upgrade", "--image", tenant.image, "--hostnames=", "--force")
    eventually(lambda: not tenant.workloads("ingresses"))

    tenant.run("restore", "--before-upgrade")
    assert tenant.stored_settings()["config"] == keep["config"]


def test_a_tenant_that_is_out_of_memory_says_so(pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        little = {"memory": "40Mi"}
        tenant.create("--wait=false", pod={"resources": {"requests": little, "limits": little}})
        eventually(lambda: tenant.listed().get("reason") == "OutOfMemory", timeout=90)
        assert tenant.listed()["state"] == "starting"
        done = sublet("list", "-n", tenant.host.namespace)
        assert "out of memory" in done.stdout and "at 40Mi" in done.stderr
        assert "out of memory" in tenant.refused("why", "namespace/default")
