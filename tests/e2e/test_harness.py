"""Other tests prove that nothing was written; these prove that they would have seen it."""

import pytest

from harness import Api, ApiError, AuditLog, eventually, eventually_equal, lab, make

pytestmark = pytest.mark.ci


def test_the_audit_log_shows_writes_that_change_nothing(host_ns):
    log = AuditLog(lab.folder() / "log/audit", host_ns.namespace, agent="e2e")
    others = AuditLog(lab.folder() / "log/audit", host_ns.namespace)
    host_ns.create(make.configmap("a", {"k": "v"}))
    host_ns.patch("cm", "a", {"data": {"k": "v"}})
    host_ns.get("configmap", "a")
    eventually_equal(
        lambda: [write.verb for write in log.writes("configmaps")], ["create", "patch"]
    )
    assert others.writes() == []


def test_an_account_with_a_role_is_confined_to_it(host_ns, tmp_path):
    rule = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["*"]}
    for obj in make.role_for("worker", host_ns.namespace, [rule]):
        host_ns.create(obj)
    worker = Api(host_ns.write_kubeconfig(tmp_path / "config", "worker"), host_ns.namespace)
    eventually(lambda: worker.apply(make.deployment("web", replicas=0)))
    assert worker.kubectl("get", "deploy", "-oname").stdout == "deployment.apps/web\n"
    with pytest.raises(ApiError) as refusal:
        worker.within(None).list("deployments")
    assert refusal.value.code == 403


def test_waiting_fails_with_the_last_result():
    with pytest.raises(AssertionError, match="got 1, want 2"):
        eventually_equal(lambda: 1, 2, timeout=0)


def test_a_tenant_is_audited_across_a_restart_and_its_death_is_noticed(proxy, new_tenant):
    tenant = new_tenant(host_kubeconfig=proxy.kubeconfig)
    log = AuditLog(tenant.folder / "audit", agent="e2e")
    view = tenant.api.within("kube-system")
    tenant.restart()
    view.create(make.configmap("a", {}))
    eventually_equal(lambda: [write.name for write in log.writes()], ["a"])
    assert set(tenant.metrics("sublet_child_restarts_total").values()) == {0}
    assert proxy.requests
    tenant.process.kill()
    tenant.process.wait()
    with pytest.raises(AssertionError, match="ended by itself"):
        tenant.check()
