"""A tenant's DNS loses no answer while the nodes of its own pods are drained."""

from harness import cloud, dig, eventually, is_ready, lookups
from harness.verbs import PodTenant


def node_of(pod):
    return dig(pod, "spec.nodeName")


def test_no_answer_is_lost_in_a_drain(host, pod_images, python_image, drained):
    pod_images.apiserver()
    with PodTenant(pod_images.sublet) as blue:
        blue.create()
        dns_pod = eventually(lambda: lookups.dns_pod_in_use(blue))
        first, second = node_of(blue.pod()), node_of(dns_pod)
        assert first != second
        (last,) = set(cloud.NODES) - {first, second}
        api = blue.api()
        api.create(lookups.pod(nodeSelector={"kubernetes.io/hostname": last}))
        api.wait_ready("lookups")
        api.close()

        def wait_for_both_on(*nodes):
            blue.host.wait("pod", "sublet-0", lambda p: node_of(p) in nodes and is_ready(p))
            eventually(lambda: node_of(lookups.dns_pod_in_use(blue)) in nodes)

        # With the last node closed, the first drain brings the two pods together. So the second
        # drain takes both.
        own_pods = f"--pod-selector=app.kubernetes.io/instance={blue.name}"
        host.kubectl("cordon", last)
        try:
            with lookups.none_lost(blue):
                with drained(first, own_pods):
                    wait_for_both_on(second)
                with drained(second, own_pods):
                    wait_for_both_on(first)
        finally:
            host.kubectl("uncordon", last)
