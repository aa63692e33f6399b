"""Every node is drained in turn, under a tenant inside the host and one of a plain `serve`."""

import contextlib
import itertools
import threading

from harness import Tenant, addons, cloud, dig, eventually, eventually_equal, kinds, make
from harness.api import unique_name
from harness.network import fetch
from harness.verbs import PodTenant

WEB = "printf web >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
# It stores the query of each request to /cgi-bin/put on its volume, and then acknowledges it.
DATABASE = """
mkdir -p /data/cgi-bin && touch /data/rows
cat >/data/cgi-bin/put <<'END'
#!/bin/sh
echo "$QUERY_STRING" >>/data/rows && printf 'Content-Type: text/plain\\r\\n\\r\\nstored'
END
chmod +x /data/cgi-bin/put
exec httpd -f -p 8080 -h /data
"""
# As on any cluster, a pod serves on until the ingress controller has heard that it is going.
SERVER = {
    "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 10},
    "lifecycle": {"preStop": {"exec": {"command": ["sleep", "8"]}}},
}


def publish(api, workload, host_name):
    name = workload["metadata"]["name"]
    api.create(workload)
    api.create(make.service(name, ports=[{"port": 80, "targetPort": 8080}]))
    api.create(kinds.ingress(name, host_name))
    api.create(kinds.budget(name, maxUnavailable=1))


def web():
    return make.deployment("web", 2, WEB, {"main": SERVER, "terminationGracePeriodSeconds": 9})


def database():
    main = SERVER | {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    pod = {"main": main, "terminationGracePeriodSeconds": 9}
    claims = [kinds.claim("data", addons.STANDARD)]
    return make.statefulset("db", 2, DATABASE, pod, volumeClaimTemplates=claims)


def wait_whole(api, kind, name):
    api.wait(kind, name, lambda each: dig(each, "status.readyReplicas") == 2)
    api.wait("pdb", name, lambda each: dig(each, "status.disruptionsAllowed") == 1)


@contextlib.contextmanager
def asking(ask):
    """Calls `ask(number)` again and again. Yields the list of its answers."""
    answers, is_over = [], threading.Event()

    def run():
        for number in itertools.count():
            answers.append(ask(number))
            if is_over.wait(0.2):
                return

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield answers
    finally:
        is_over.set()
        thread.join()


def test_all_nodes_are_drained_in_turn_and_nothing_is_lost(host, pod_images, traefik, drained):
    pod_images.apiserver()
    domain = f"{unique_name('d')}.drains.test"
    config = {"isolation": {"hostnames": [f"*.{domain}"]}}

    def ask_web(name):
        return lambda _: fetch(traefik, host=f"{name}.{domain}", timeout=10)

    def put(row):
        return fetch(traefik, host=f"db.{domain}", path=f"/cgi-bin/put?{row}", timeout=10)

    with PodTenant(pod_images.sublet) as blue, Tenant(config=config) as red:
        blue.create(config=config)
        api = blue.api()
        api.create(make.configmap("note", {"kept": "yes"}))
        publish(api, database(), f"db.{domain}")
        publish(red.api, web(), f"red.{domain}")
        wait_whole(api, "statefulset", "db")
        wait_whole(red.api, "deployment", "web")
        eventually_equal(lambda: (put("first"), ask_web("red")(0)), ("stored", "web"))
        api.close()

        def running(node):
            pods = blue.host.list("pods") + red.host.list("pods")
            return {pod["metadata"]["uid"] for pod in pods if dig(pod, "spec.nodeName") == node}

        first = set().union(*map(running, cloud.NODES))
        with asking(ask_web("red")) as pages, asking(put) as writes:
            for node in cloud.NODES:
                with drained(node):
                    assert not running(node)
        assert len(first) == 6 and not first & set().union(*map(running, cloud.NODES))

        assert len(pages) > 50 and set(pages) == {"web"}
        assert set(writes) == {"stored"}, "the budget keeps one of the two"
        with contextlib.closing(eventually(blue.api)) as api:
            wait_whole(api, "statefulset", "db")
            rows = [
                row for pod in ("db-0", "db-1") for row in api.sh(pod, "cat /data/rows").split()
            ]
            assert set(rows) >= {"first", *map(str, range(len(writes)))}
            assert api.get("configmap", "note")["data"] == {"kept": "yes"}
        wait_whole(red.api, "deployment", "web")
