"""A tenant inside the host moves to etcd and gets replicas, as docs/how-to/run-replicas.md says."""

import pytest

from harness import dig, eventually, is_ready, make
from harness.replicas import EtcdCluster
from harness.verbs import PodTenant


@pytest.mark.usefixtures("lab_addons")
@pytest.mark.ci
def test_a_tenant_moves_to_etcd_and_outlives_its_leader(pod_images):
    pod_images.apiserver()
    with EtcdCluster(size=1) as etcd, PodTenant(pod_images.sublet) as tenant:
        tenant.create()
        api = tenant.api()
        api.create(make.pod("web"))
        api.wait_ready("web")
        (running,) = tenant.workloads()

        etcd.admit(tenant.name)
        files = dict(
            zip(["ca.crt", "tls.crt", "tls.key"], [etcd.ca, *etcd.files(tenant.name)], strict=True)
        )
        tenant.host.create(
            make.secret("etcd", {name: path.read_text() for name, path in files.items()})
        )
        on_etcd = {"servers": etcd.urls, "secretName": "etcd", "prefix": f"/tenants/{tenant.name}"}
        at_once = tenant.settings({"etcd": on_etcd, "replicas": 3})
        assert "only while replicas is 1" in tenant.refused("create", *at_once)
        tenant.create(etcd=on_etcd)
        assert "/pods/default/web" in etcd.ctl("root", "get", "--prefix", "--keys-only", "/").stdout
        tenant.create(replicas=3)
        assert all(is_ready(tenant.host.get("pod", f"sublet-{number}")) for number in range(3))

        def addresses():
            return api.get("endpoints", "kubernetes")["subsets"][0]["addresses"]

        eventually(lambda: len(addresses()) == 3)
        holder = dig(tenant.host.get("lease", f"sublet.{tenant.name}"), "spec.holderIdentity")
        tenant.host.delete("pod", holder.partition("_")[0])
        api.close()
        eventually(lambda: api.apply(make.pod("after")))
        eventually(lambda: api.wait_ready("after"))
        assert running["status"] in [pod["status"] for pod in tenant.workloads()]

        file = tenant.folder / "snapshot"
        tenant.run("snapshot", file)
        assert "needs replicas: 1" in tenant.refused("restore", file)
