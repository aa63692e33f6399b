"""What makes a start and a wake short shows a client nothing that is half made."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Api, eventually, make
from harness.gate import SLEEPER, Client


@pytest.mark.ci
def test_the_built_in_objects_are_there_for_the_first_client_and_a_wake_fails_no_check(new_tenant):
    tenant = new_tenant(**SLEEPER, start=False).start(wait=False)
    eventually(tenant.kubeconfig.exists, timeout=240)
    first = Api(tenant.kubeconfig)
    first.request("GET", "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical")
    first.request("GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/cluster-admin")
    first.close()

    tenant.wait_ready()
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    for obj in make.role_for("reader", "default", [rule]):
        tenant.api.create(obj)
    token = tenant.api.post("serviceaccount", "reader", "token", {})["status"]["token"]
    admin = Client.admin(tenant)
    tenant.fall_asleep()
    with ThreadPoolExecutor() as pool:
        # No earlier answer to these can stand in.
        checks = pool.map(admin.get, ["/healthz", "/livez", "/readyz?exclude=log", "/healthz/ping"])
        assert Client(tenant, token).get("/api/v1/namespaces/default/pods?limit=1")[0] == 200
        assert admin.get("/readyz?verbose")[0] == 200
        assert {status for status, _ in checks} == {200}
    assert not re.search(r" warn +(?!.*does not answer)", tenant.log())
