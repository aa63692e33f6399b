"""A pod that looks a name up ten times a second. It needs the fixture `python_image`."""

import contextlib

from . import make
from .wait import eventually

# Unlike a resolver it asks only once, so that no second try hides a loss.
SCRIPT = r"""
import socket, time
server = open("/etc/resolv.conf").read().split("nameserver")[1].split()[0]
name = b"\x0akubernetes\x07default\x03svc\x07cluster\x05local\x00"
while True:
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.settimeout(10)
        try:
            udp.connect((server, 53))
            udp.send(b"\x00\x01\x01\x00\x00\x01" + bytes(6) + name + b"\x00\x01\x00\x01")
            word = "answered" if socket.inet_aton(server) in udp.recv(512) else "wrong"
        except OSError as error:
            word = f"lost at {time.strftime('%T')}: {error}"
    print(word, flush=True)
    time.sleep(0.1)
"""


def pod(name="lookups", **spec):
    main = {"image": make.PYTHON_IMAGE, "command": ["python3", "-c", SCRIPT]}
    return make.pod(name, main=main, labels={"app": "lookups"}, **spec)


def dns_pod_in_use(tenant):
    """The DNS pod that gets the queries of a `PodTenant`, or None."""
    slices = tenant.host.list("endpointslices", labelSelector="sublet.dev/published")
    names = [end["targetRef"]["name"] for each in slices for end in each["endpoints"]]
    return next((tenant.host.find("pod", name) for name in names if "-dns-" in name), None)


@contextlib.contextmanager
def none_lost(tenant, name="lookups"):
    """It reads the pod's log on the host, because the tenant's API comes and goes."""
    (copy,) = (each for each in tenant.workloads() if each["metadata"]["name"].startswith(name))

    def outcomes():
        return tenant.host.logs(copy["metadata"]["name"]).splitlines()

    def wait_for_more():
        count = len(outcomes())
        eventually(lambda: len(outcomes()) > count + 10)

    wait_for_more()
    first = len(outcomes())
    yield
    wait_for_more()
    assert [each for each in outcomes()[first:] if each != "answered"] == []
