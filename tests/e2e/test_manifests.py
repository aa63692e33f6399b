"""Manifests against a real API server. test_manual.py has them in `create` and in a template."""

import subprocess

import pytest
import yaml

from harness import dig, eventually, eventually_equal, lab, make

WIDGETS = "sublet.test/v1/Widget"
KEPT = """
---
# The object comes before its definition, and that before its namespace.
apiVersion: sublet.test/v1
kind: Widget
metadata: {name: first, namespace: shop, creationTimestamp: null}
spec: {size: 1}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.sublet.test}
spec:
  group: sublet.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  preserveUnknownFields: false
  versions:
    - name: v1
      served: true
      storage: true
      deprecated: false
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
status: {storedVersions: []}
---
apiVersion: v1
kind: Secret
metadata: {name: key, namespace: shop}
stringData: {key: "1"}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {ports: [{port: 80}], selector: {app: web}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: default, labels: {team: shop}}
---
"""


def with_what_servers_rewrite():
    deployment = make.deployment("web", replicas=0)
    pod = deployment["spec"]["template"]["spec"]
    pod["hostNetwork"] = False
    pod["containers"][0] |= {"stdin": False, "resources": {"requests": {"cpu": 0.5}}}
    return yaml.safe_dump_all([deployment, make.pod("bare")])


def manifests():
    once = yaml.safe_dump(make.configmap("sample", {"a": "b"}))
    return {
        "base": {"content": KEPT + with_what_servers_rewrite(), "namespace": "shop"},
        "samples": {"content": once, "policy": "Once"},
    }


def test_manifests_are_there_when_it_is_ready_and_cause_no_more_writes(new_tenant):
    tenant = new_tenant(config={"manifests": manifests()})
    shop = tenant.api.within("shop")
    assert dig(shop.get(WIDGETS, "first"), "spec.size") == 1
    assert shop.get("secret", "key")["data"] == {"key": "MQ=="}
    assert dig(shop.get("namespace", "default"), "metadata.labels.team") == "shop"

    tenant.api.within("default").delete("configmap", "sample")
    shop.patch(WIDGETS, "first", {"spec": {"size": 2, "colour": "red"}})
    shop.delete("service", "web")
    eventually_equal(lambda: shop.get(WIDGETS, "first")["spec"], {"size": 1, "colour": "red"})
    eventually(lambda: shop.get("service", "web"))
    shop.wait_ready("bare")

    tenant.settle()
    writes = tenant.record_writes()
    tenant.restart()
    tenant.settle()
    assert writes.all() == []
    assert not tenant.api.within("default").find("configmap", "sample")


@pytest.mark.ci
def test_a_kept_definition_and_its_objects_come_back_and_the_tenant_sleeps(new_tenant):
    tenant = new_tenant(config={"manifests": manifests()}, flags=["--sleep-after=3s"])
    shop = tenant.api.within("shop")
    before = shop.get(WIDGETS, "first")["metadata"]["uid"]
    shop.delete("customresourcedefinition", "widgets.sublet.test")
    eventually(lambda: shop.get(WIDGETS, "first")["metadata"]["uid"] != before)
    tenant.fall_asleep()


def test_replicas_that_start_together_agree_and_the_next_leader_keeps_them(new_tenant):
    config, flags = {"manifests": manifests()}, [f"--etcd-servers={lab.etcd()}", "--replicated"]
    first = new_tenant(config=config, flags=flags, start=False).start(wait=False)
    second = new_tenant(name=first.name, config=config, flags=flags)
    replicas = [first.wait_ready(), second]
    leader, follower = sorted(replicas, key=lambda each: not each.status()["replica"]["leads"])
    follower.api.within("default").delete("configmap", "sample")
    leader.stop()
    follower.api.within("shop").delete("secret", "key")
    eventually(lambda: follower.api.within("shop").get("secret", "key"))
    assert not follower.api.within("default").find("configmap", "sample")
    follower.stop()


def test_a_misspelt_field_ends_the_first_start(new_tenant):
    content = yaml.safe_dump(make.configmap("note", {}) | {"date": {"a": "b"}})
    tenant = new_tenant(config={"manifests": {"base": {"content": content}}}, start=False)
    done = subprocess.run(tenant.command(), capture_output=True, text=True, timeout=300)
    message = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "is ready" not in done.stderr
    assert "manifest base: ConfigMap default/note" in message and 'unknown field "date"' in message
