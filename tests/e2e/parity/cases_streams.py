"""kubectl's streams, proxies and `top`."""

import base64
import contextlib
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import ApiError, dig, eventually, eventually_equal, lab, make, usage
from harness.wait import DEADLINE
from parity.case import case, configure

configure(usage.CONFIG)

IDLE = "trap 'exit 0' TERM; sleep 9999 & wait"
WEB = "echo served >/tmp/index.html; httpd -p 8080 -h /tmp; " + IDLE
HELD = {"schedulingGates": make.GATED}
# kubectl's two ways to carry a stream.
PROTOCOLS = [
    dict.fromkeys(("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"), value)
    for value in ("true", "false")
]


def running(ns, script=None, name="p", **fields):
    ns.create(make.pod(name, script, **fields))
    return ns.wait_ready(name)


def refusal(ask):
    with pytest.raises(ApiError) as raised:
        ask()
    return raised.value.code, raised.value.message


@contextlib.contextmanager
def kubectl(ns, *args, env=None):
    """A kubectl that runs beside the case, with binary pipes."""
    command = ["kubectl", "--kubeconfig", ns.kubeconfig, "-n", ns.namespace, *args]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    limited = ["timeout", str(DEADLINE), *command]
    with subprocess.Popen(limited, env=os.environ | (env or {}), **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def streamed(ns, path, headers=None):
    """The response, unread."""
    with contextlib.closing(ns.connection.dial(DEADLINE)) as link:
        link.request("GET", path, headers=ns.connection.headers | (headers or {}))
        with link.getresponse() as response:
            yield response


def websocket_messages(response):
    """(channel, bytes) until the server closes."""
    while len(head := response.fp.read(2)) == 2 and head[0] != 0x88:
        extra = {126: 2, 127: 8}.get(head[1])
        message = response.fp.read(int.from_bytes(response.fp.read(extra)) if extra else head[1])
        if len(message) > 1:
            yield message[0], message[1:]


@case()
def logs_take_tail_limit_since_and_timestamps(ns):
    running(ns, "seq 5; " + IDLE)
    eventually_equal(lambda: ns.logs("p"), "1\n2\n3\n4\n5\n")
    assert ns.logs("p", tailLines=2) == "4\n5\n"
    assert ns.logs("p", limitBytes=3) == "1\n2"
    assert ns.logs("p", sinceSeconds=3600, tailLines=1) == "5\n"
    assert ns.logs("p", sinceTime="2100-01-01T00:00:00Z") == ""
    assert re.fullmatch(r"\d{4}-\S+ 5\n", ns.logs("p", timestamps="true", tailLines=1))


@case()
def followed_logs_arrive_as_written_and_end_with_the_container(ns):
    running(ns, "echo one; until [ -e /tmp/go ]; do sleep 1; done; echo two", restartPolicy="Never")
    with streamed(ns, ns.path("pod", "p", "log") + "?follow=true") as log:
        assert log.readline() == b"one\n"
        ns.kubectl("exec", "p", "--", "touch", "/tmp/go", check=False)
        assert log.read() == b"two\n"


@case()
def the_previous_container_has_a_log(ns):
    script = f"[ -e /v/ran ] || {{ touch /v/ran; echo first; exit 1; }}; echo second; {IDLE}"
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    ns.create(make.pod("p", script, main=mount, volumes=[{"name": "v", "emptyDir": {}}]))
    eventually_equal(lambda: ns.logs("p"), "second\n")
    assert ns.logs("p", previous="true") == "first\n"


@case()
def log_errors_name_the_pod_as_its_user_does(ns):
    ns.create(make.pod("p", initContainers=[make.container("echo init; " + IDLE, "first")]))
    eventually_equal(lambda: ns.logs("p", container="first"), "init\n")
    waiting = refusal(lambda: ns.logs("p"))
    assert waiting == (400, 'container "main" in pod "p" is waiting to start: PodInitializing')
    no_previous = refusal(lambda: ns.logs("p", container="first", previous="true"))
    assert no_previous == (400, 'previous terminated container "first" in pod "p" not found')
    return refusal(lambda: ns.logs("p", container="other"))


@case()
def logs_asked_for_at_once_are_empty_or_refused_plainly(ns):
    ns.create(make.pod("p", "echo up; " + IDLE, nodeName=lab.NODE))
    refusals = []

    def log():
        try:
            return ns.logs("p")
        except ApiError as error:
            refusals.append(error)
            raise

    eventually_equal(log, "up\n")
    for error in refusals:
        assert error.code in (400, 404) and "sublet" not in error.message, error


@case()
def an_ephemeral_containers_log_can_be_read(ns):
    running(ns)
    added = [make.container("echo debugging", "debugger")]
    ns.patch("pod", "p", {"spec": {"ephemeralContainers": added}}, sub="ephemeralcontainers")

    def log():
        try:
            return ns.logs("p", container="debugger")
        except ApiError as error:
            if error.code != 400 or 'container "debugger" in pod "p"' not in error.message:
                pytest.fail(str(error))
            raise

    eventually_equal(log, "debugging\n")


@case()
def kubectl_debug_attaches_to_a_new_container(ns):
    running(ns, main={"env": [{"name": "MARK", "value": "main"}]})
    debug = ["debug", "p", "-qi", "--image", make.IMAGE, "--target=main", "--profile=baseline"]
    with kubectl(ns, *debug, "--", "sh") as process:
        process.stdin.write(b"tr '\\0' '\\n' </proc/1/environ | grep MARK || echo unseen\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"MARK=main\n"


@case()
def exec_carries_input_both_outputs_and_the_exit_code(ns):
    running(ns)
    for env in PROTOCOLS:
        script = "tr a-z A-Z; echo oops >&2; exit 7"
        with kubectl(ns, "exec", "-i", "p", "--", "sh", "-c", script, env=env) as process:
            out, err = process.communicate(b"hello")
        assert (out, process.returncode) == (b"HELLO", 7)
        assert err == b"oops\ncommand terminated with exit code 7\n"


@case()
def exec_keeps_odd_and_long_arguments(ns):
    running(ns, containers=[make.container(), make.container(name="second", workingDir="/tmp")])
    words = ["", "a b", "&container=main", "%2F#?;+=", "é\n", "x" * 100_000]
    script = 'pwd; printf "%s|" "$@"'
    done = ns.kubectl("exec", "p", "-c", "second", "--", "sh", "-c", script, "sh", *words)
    assert done.stdout == "/tmp\n" + "|".join(words) + "|"


@case()
def exec_over_an_old_websocket_protocol_has_a_terminal(ns):
    running(ns)
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Protocol": "v4.channel.k8s.io",
    }
    path = ns.path("pod", "p", "exec") + "?command=sh&command=-c&command=tty%3Bsleep+1"
    with streamed(ns, path + "&stdin=1&stdout=1&tty=1", headers) as response:
        assert response.status == 101
        messages = list(websocket_messages(response))
    assert b"".join(data for channel, data in messages if channel == 1).startswith(b"/dev/pts/")
    return messages[-1]


@case()
def exec_in_a_container_that_has_not_started_is_refused(ns):
    ns.create(make.pod("p", initContainers=[make.container(name="first")]))
    ns.wait("pod", "p", lambda pod: dig(pod, "status.initContainerStatuses.0.state.running"))
    done = ns.kubectl("exec", "p", "-c", "main", "--", "true", check=False)
    assert 'container not found ("main")' in done.stderr
    # An API server adds these words unless it leaves WebSockets to the kubelet, as 1.36 can.
    return done.returncode, done.stderr.replace("Internal error occurred: ", "")


@case()
def attach_talks_to_the_main_process(ns):
    running(ns, "while read line; do echo got $line; done", main={"stdin": True})
    for env in PROTOCOLS:
        with kubectl(ns, "attach", "-qi", "p", env=env) as process:
            process.stdin.write(b"it\n")
            process.stdin.flush()
            assert process.stdout.readline() == b"got it\n"


@case()
def cp_carries_a_file_both_ways(ns):
    running(ns)
    content = os.urandom(3_000_000)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "there").write_bytes(content)
        ns.kubectl("cp", folder + "/there", "p:/tmp/file")
        assert ns.sh("p", "sha256sum /tmp/file").startswith(hashlib.sha256(content).hexdigest())
        ns.kubectl("cp", "p:/tmp/file", folder + "/back")
        assert Path(folder, "back").read_bytes() == content


@case()
def port_forward_serves_several_connections(ns):
    running(ns, WEB)
    eventually(lambda: ns.sh("p", "wget -qO- 127.0.0.1:8080"))
    for env in PROTOCOLS:
        with kubectl(ns, "port-forward", "--address=127.0.0.1", "p", ":8080", env=env) as process:
            address = process.stdout.readline().split()[2].decode()
            assert [lab.http_get("http://" + address, DEADLINE) for _ in "ab"] == ["served\n"] * 2


@case()
def a_pod_answers_through_the_proxy(ns):
    running(ns, WEB)
    eventually_equal(lambda: ns.get("pod", "p:8080", "proxy/index.html"), "served\n")
    return refusal(lambda: ns.get("pod", "p:8080", "proxy/missing"))[0]


@case()
def a_service_answers_through_the_proxy(ns):
    ns.create(make.service("web", ports=[{"name": "http", "port": 80, "targetPort": 8080}]))
    running(ns, WEB, labels={"app": "web"})
    eventually_equal(lambda: ns.get("service", "web:http", "proxy/index.html"), "served\n")


def top(ns, *args):
    lines = ns.kubectl("top", *args, "--no-headers").stdout.splitlines()
    return sorted(line.split() for line in lines)


@case(needs="metrics_api")
def top_shows_pods_by_label_and_by_name(ns):
    for name, cpu in (("a", "100m"), ("b", "250m")):
        usage.set_pod(ns.create(make.pod(name, labels={"app": name}, **HELD)), cpu, "64Mi")
    a, b = ["a", "100m", "64Mi"], ["b", "250m", "64Mi"]
    eventually_equal(lambda: top(ns, "pods"), [a, b])
    assert top(ns, "pods", "-l", "app notin (a,c)") == [b]
    assert top(ns, "pod", "a", "--containers") == [["a", "main", "100m", "64Mi"]]
    assert [ns.namespace, *a] in top(ns, "pods", "-A", "--field-selector=metadata.name=a")
    return refusal(lambda: ns.get(usage.API_VERSION + "/PodMetrics", "c"))


@case(on_host=False, needs="metrics_api")
def get_podmetrics_has_the_columns_of_metrics_server(ns):
    def table(*args):
        return [line.split() for line in ns.kubectl("get", "podmetrics", *args).stdout.splitlines()]

    for name, cpu in (("a", "250m"), ("b", "100m")):
        usage.set_pod(ns.create(make.pod(name, labels={"app": name}, **HELD)), cpu, "64Mi")
    want = [["NAME", "CPU", "MEMORY"], ["a", "250m", "64Mi"], ["b", "100m", "64Mi"]]
    eventually_equal(lambda: [row[:3] for row in table()], want)
    assert table("a", "--show-labels")[1][-1] == "app=a"
    assert [row[0] for row in table("--sort-by=.containers[0].usage.cpu")] == ["NAME", "b", "a"]


@case(needs="metrics_api", cluster_rights=True)
def top_shows_the_nodes_that_pods_run_on(ns):
    running(ns)
    usage.set_node(lab.NODE, "500m")
    eventually_equal(lambda: [row[:2] for row in top(ns, "nodes")], [[lab.NODE, "500m"]])


@case(needs="metrics_api")
def an_autoscaler_follows_the_metrics_api(ns):
    ns.create(make.deployment("web", pod={"main": {"resources": {"requests": {"cpu": "10m"}}}}))
    name = eventually(lambda: ns.list("pods"))[0]["metadata"]["name"]
    usage.set_pod(ns.wait_ready(name), "40m")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2, "targetCPUUtilizationPercentage": 50}
    ns.create(make.obj("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec))
    ns.wait("deployment", "web", lambda found: found["spec"]["replicas"] == 2)
