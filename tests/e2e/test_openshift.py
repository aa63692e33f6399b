"""Who chooses the user of a tenant's pod. A CRD in the right group stands for OpenShift."""

import json

import pytest

from harness import addons, dig, eventually, fleet, make
from harness.verbs import sublet

SECURITY = "security.openshift.io/v1"


@pytest.mark.ci
def test_the_host_chooses_the_user_where_it_serves_openshifts_group(cluster, tmp_path):
    api = cluster.api
    reach = f"--kubeconfig={api.kubeconfig}"

    def users(stateful_set):
        context = dig(stateful_set, "spec.template.spec.securityContext")
        return {context.get(key) for key in ("runAsUser", "runAsGroup", "fsGroup")}

    def by_create(*flags):
        printed = sublet("create", "blue", reach, "--dry-run", "-o", "json", *flags).stdout
        return users(next(o for o in json.loads(printed)["items"] if o["kind"] == "StatefulSet"))

    assert by_create() == {65532}
    addons.define(
        api, SECURITY, "SecurityContextConstraints", "securitycontextconstraints", "Cluster"
    )
    eventually(lambda: api.request("GET", f"/apis/{SECURITY}"))
    assert by_create() == {None}
    (tmp_path / "settings.yaml").write_text("pod: {user: 65532}")
    assert by_create("-f", tmp_path / "settings.yaml") == {65532}

    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    api.create(make.obj("storage.k8s.io/v1", "StorageClass", "any", None, default, provisioner="a"))
    with fleet.Manager(api.kubeconfig, "--install-crds", "--health-listen=127.0.0.1:0") as manager:
        manager.wait_working()
        api.create(fleet.virtual_cluster("red"))
        home = api.within(fleet.wait_for(api, "red", "Pending")["clusterNamespace"])
        assert users(home.wait("statefulset", "sublet")) == {None}
