"""The workloads stop when nobody uses the tenant, and come back at the next request."""

import pytest

from harness import consistently, dig, eventually, is_ready, make


def running(tenant):
    """The names that the host's pods have in the tenant."""
    pods = [pod for pod in tenant.host.list("pods") if is_ready(pod)]
    return sorted(pod["metadata"]["annotations"]["sublet.dev/name"][:3] for pod in pods)


@pytest.mark.ci
def test_workloads_stop_through_a_restart_and_come_back_unedited(new_tenant):
    tenant = new_tenant()
    api = tenant.api
    web, bare = api.create(make.deployment("web")), api.create(make.pod("own"))
    api.create(make.pod("job", restartPolicy="Never"))
    eventually(lambda: running(tenant) == ["job", "own", "web"])
    api.wait("deployment", "web", lambda each: dig(each, "status.readyReplicas"))
    api.wait_ready("own")
    api.close()

    tenant.config = tenant.config | {"hibernation": {"after": "2s"}}
    tenant.restart()
    tenant.api.close()
    eventually(lambda: len(tenant.host.list("pods")) == 1)
    assert running(tenant) == ["job"]

    tenant.config = tenant.config | {"hibernation": {"after": "1h"}}
    tenant.stop()
    starts = tenant.log().count(" is ready")
    tenant.start(wait=False)  # waiting would be a request
    eventually(lambda: tenant.log().count(" is ready") > starts)
    consistently(lambda: len(tenant.host.list("pods")) == 1)

    assert tenant.api.get("pod", "own")["metadata"]["uid"] == bare["metadata"]["uid"]
    eventually(lambda: running(tenant) == ["job", "own", "web"])
    assert tenant.api.wait_ready("own")["metadata"]["uid"] == bare["metadata"]["uid"]
    after = tenant.api.get("deployment", "web")
    assert (after["spec"], after["metadata"]["generation"]) == (web["spec"], 1)
