"""An aggregated API that does not answer holds up namespace deletion, and nothing else."""

import pytest

from differential.scenarios_deletion import gone, owned
from harness import condition, make


@pytest.mark.ci
def test_a_broken_api_is_not_an_empty_one(new_tenant, version):
    tenant = new_tenant(version, controllers="builtin")
    ns, closing = tenant.api.new_namespace(), tenant.api.new_namespace()
    spec = {
        "group": "broken.example.com",
        "version": "v1",
        "service": {"namespace": ns.namespace, "name": "missing"},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    name = "v1.broken.example.com"
    ns.create(make.obj("apiregistration.k8s.io/v1", "APIService", name, spec=spec))
    ns.wait("apiservice", name, lambda service: condition(service, "Available"))

    top = owned(ns, "top")
    owned(ns, "leaf", top)
    owned(
        ns,
        "of-broken",
        top | {"apiVersion": "broken.example.com/v1", "kind": "Thing"} | gone(1),
        block=False,
    )
    ns.delete("secret", "top", propagationPolicy="Foreground")
    ns.wait_gone("secret", "top")
    assert [secret["metadata"]["name"] for secret in ns.list("secrets")] == ["of-broken"]

    def blames_the_api(namespace):
        failure = condition(namespace, "NamespaceDeletionDiscoveryFailure")
        return "broken.example.com/v1" in failure["message"]

    owned(closing, "plain")
    closing.delete("namespace", closing.namespace)
    closing.wait("namespace", closing.namespace, blames_the_api)
    closing.wait_gone("secret", "plain")
    tenant.assert_quiet()
    assert closing.find("namespace", closing.namespace)
    ns.delete("apiservice", name)
    closing.wait_gone("namespace", closing.namespace)
