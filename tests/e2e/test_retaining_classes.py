"""Without its ClusterRole a tenant cannot read the classes, and still knows which retain."""

import pytest

from harness import addons, dig, eventually, kinds, lab
from harness.verbs import PodTenant

POLICY = "spec.persistentVolumeReclaimPolicy"


@pytest.mark.ci
def test_a_class_that_retains_keeps_the_volume_of_a_created_tenant(host, pod_images, lab_addons):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(clusterRole={"enabled": False})
        ns, volumes = tenant.api().within("default"), {}
        for name, policy in {addons.LASTING: "Retain", addons.FAST: "Delete"}.items():
            ns.create(kinds.claim(name, name))
            volumes[name] = ns.wait("pvc", name, kinds.is_bound)["spec"]["volumeName"]
            assert dig(ns.get("pv", volumes[name]), POLICY) == policy
            ns.delete("pvc", name)

        ns.wait_gone("pv", volumes[addons.FAST])
        ns.wait("pv", volumes[addons.LASTING], lambda pv: dig(pv, "status.phase") == "Released")
        eventually(lambda: len(tenant.workloads("pvc")) == 1)
        ns.create(kinds.claim("again", addons.LASTING, volumeName=volumes[addons.LASTING]))
        ns.patch("pv", volumes[addons.LASTING], {"spec": {"claimRef": None}})
        ns.wait("pvc", "again", kinds.is_bound)
        (kept,) = tenant.workloads("pvc")
        assert (lab.folder() / "volumes" / kept["spec"]["volumeName"]).exists()

        tenant.run("delete")
        assert not host.find("namespace", tenant.host.namespace)
