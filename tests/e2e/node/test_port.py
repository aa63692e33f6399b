"""The HTTPS port of `sublet node`."""

import contextlib
import os
import re
import subprocess

import pytest

from harness import ApiError, eventually, eventually_equal, lab, make, network
from harness.machine import ask
from harness.wait import DEADLINE

IDLE = "trap 'exit 0' TERM; sleep 9999 & wait"
RBAC = "rbac.authorization.k8s.io"

NODE_FLAGS = ["--check-period=200ms", "--log-max-size=4Ki", "--log-max-files=3"]


def running(machine, ns, script=None, **spec):
    ns.create(make.pod("p", script, nodeName=machine.name, **spec))
    return ns.wait_ready("p")


def admin():
    return lab.folder() / "pki/admin.crt", lab.folder() / "pki/admin.key"


@contextlib.contextmanager
def followed(ns):
    with contextlib.closing(ns.connection.dial(DEADLINE)) as link:
        link.request("GET", ns.path("pod", "p", "log") + "?follow=true")
        with link.getresponse() as response:
            yield response


@contextlib.contextmanager
def kubectl(ns, *args):
    command = ["timeout", str(DEADLINE), "kubectl", f"--kubeconfig={ns.kubeconfig}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "-n", ns.namespace, *args], **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_it_serves_only_those_whom_the_cluster_knows_and_allows(cluster, machine, ns, tmp_path):
    stranger = tmp_path / "crt", tmp_path / "key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
    command += ["-subj", "/O=system:masters/CN=admin", "-out", stranger[0], "-keyout", stranger[1]]
    subprocess.run(command, check=True, capture_output=True)
    for credentials in ({}, {"token": "rubbish"}, {"pair": stranger}):
        assert ask(machine, "/healthz", **credentials) == (401, "Unauthorized")
    assert ask(machine, "/healthz", pair=admin()) == (200, "ok\n")
    eventually(lambda: ask(machine, "/readyz", pair=admin())[0] == 200)

    token = ns.token("default")
    status, refusal = ask(machine, "/metrics", token)
    assert status == 403 and f"user=system:serviceaccount:{ns.namespace}:default" in refusal

    rule = {"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]}
    rules = [rule | {"resourceNames": [machine.name]}]
    cluster.api.create(make.obj(RBAC + "/v1", "ClusterRole", "scrape", rules=rules))
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "scrape"}
    who = [{"kind": "ServiceAccount", "name": "default", "namespace": ns.namespace}]
    cluster.api.create(
        make.obj(RBAC + "/v1", "ClusterRoleBinding", "s", roleRef=role, subjects=who)
    )
    eventually(lambda: "sublet_writes_total" in ask(machine, "/metrics", token, stranger)[1])
    assert ask(machine, "/metrics", token, method="POST")[0] == 403
    for path in ("/containerLogs/a/b/c", "/exec/a/b/c", "//exec/a/b/c"):
        assert ask(machine, path, token)[0] == 403
    assert ask(machine, "/metrics/../containerLogs/a/b/c", token)[0] == 404
    assert token not in machine.node.log()


def test_a_malformed_request_is_told_what_is_wrong(machine, ns):
    running(machine, ns)
    place = f"{ns.namespace}/p"
    for path, want in {
        f"/containerLogs/{place}/main?tailLines=-1": (400, "malformed"),
        f"/containerLogs/{place}/main?sinceTime=today": (400, "malformed"),
        f"/containerLogs/{place}/other": (404, 'container "other" not found in pod "p"'),
        f"/containerLogs/{ns.namespace}/q/main": (404, 'pod "q" does not exist'),
        f"/containerLogs/{place}": (404, "page not found"),
        f"/exec/{place}/main?command=ls&output=1": (400, "Upgrade request required"),
    }.items():
        status, text = ask(machine, path, pair=admin())
        assert status == want[0] and want[1] in text, path


@pytest.mark.ci
def test_logs_take_their_options(machine, ns):
    script = f"[ -e /v/ran ] || {{ touch /v/ran; echo first; exit 1; }}; seq 5; {IDLE}"
    main = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volumes = [{"name": "v", "emptyDir": {}}]
    ns.create(make.pod("p", script, main=main, volumes=volumes, nodeName=machine.name))
    eventually_equal(lambda: ns.logs("p"), "1\n2\n3\n4\n5\n")
    assert ns.logs("p", previous="true") == "first\n"
    assert ns.logs("p", tailLines=2, sinceSeconds=3600) == "4\n5\n"
    assert ns.logs("p", limitBytes=3, follow="true") == "1\n2"
    assert ns.logs("p", sinceTime="2100-01-01T00:00:00Z") == ""
    assert re.fullmatch(r"\d{4}-\S+\.\d{9}Z 5\n", ns.logs("p", timestamps="true", tailLines=1))
    link = f"/var/log/containers/p_{ns.namespace}_main-*.log"
    eventually(lambda: " stdout F 5\n" in machine.sh(f"cat {link} || true"))


def test_a_followed_log_outlasts_rotations_and_ends_with_its_container(machine, ns):
    script = "for i in 0 1 2 3 4; do until [ -e /tmp/$i ]; do usleep 100000; done; "
    script += "seq ${i}001 ${i}200; done; until [ -e /tmp/end ]; do sleep 1; done; echo end"
    running(machine, ns, script, restartPolicy="Never")
    folder = f"/var/log/pods/{ns.namespace}_p_*/main"

    def is_rotated():
        return machine.sh(f"cat {folder}/0.log || echo none") == ""

    with followed(ns) as log:
        for batch in range(5):
            ns.sh("p", f"touch /tmp/{batch}")
            assert [int(log.readline()) - 1000 * batch for _ in range(200)] == list(range(1, 201))
            if batch < 4:
                eventually(is_rotated)
        eventually(lambda: len(machine.sh(f"ls {folder}").split()) == 3)
        assert ns.logs("p", tailLines=202).split()[:3] == ["3199", "3200", "4001"]
        ns.sh("p", "touch /tmp/end")
        assert log.read() == b"end\n"


def test_a_container_that_has_not_started_has_no_log(machine, ns):
    waits = make.container(IDLE, "first")
    ns.create(make.pod("p", initContainers=[waits], nodeName=machine.name))

    def refusal():
        with pytest.raises(ApiError) as raised:
            ns.logs("p")
        return raised.value.code, raised.value.message

    want = 'container "main" in pod "p" is waiting to start: PodInitializing'
    eventually_equal(refusal, (400, want))


@pytest.mark.ci
def test_exec_carries_its_words_streams_and_exit_code(machine, ns):
    running(machine, ns)
    data = os.urandom(300_000).hex()
    script = 'cat; printf "%s|" "$@" >&2; exit 3'
    words = ["sh", "-c", script, "sh", "a b&c=d?", "", "é"]
    done = ns.kubectl("exec", "-i", "p", "--", *words, stdin=data, check=False)
    assert (done.returncode, done.stdout == data) == (3, True)
    assert done.stderr.startswith("a b&c=d?||é|")


def test_attach_reaches_the_containers_own_process(machine, ns):
    running(machine, ns, "while read word; do echo got $word; done", main={"stdin": True})
    with kubectl(ns, "attach", "-qi", "p") as attach:
        print("it", file=attach.stdin, flush=True)
        assert attach.stdout.readline() == "got it\n"


def test_port_forward_reaches_the_pods_loopback(machine, ns):
    running(machine, ns, "echo served >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp; " + IDLE)
    with kubectl(ns, "port-forward", "p", ":80") as forward:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", forward.stdout.readline())[1])
        eventually_equal(lambda: network.fetch("127.0.0.1", port), "served\n")


def test_resource_metrics_tell_what_a_container_uses(machine, ns):
    running(machine, ns, "x=$(head -c 20000000 /dev/zero | tr '\\0' x); " + IDLE)
    pod = f'namespace="{ns.namespace}",pod="p"'

    def samples():
        lines = ask(machine, "/metrics/resource", pair=admin())[1].splitlines()
        return {w[0]: [float(n) for n in w[1:]] for w in map(str.split, lines) if w[0] != "#"}

    own = f'{{container="main",{pod}}}'
    eventually(lambda: 20e6 < samples()["container_memory_working_set_bytes" + own][0] < 200e6)
    found = samples()
    seconds, stamp = found["container_cpu_usage_seconds_total" + own]
    assert 0 < seconds < found["node_cpu_usage_seconds_total"][0]
    assert 0 < stamp / 1000 - found["container_start_time_seconds" + own][0] < 2 * DEADLINE
    assert found[f"pod_memory_working_set_bytes{{{pod}}}"][0] > 20e6
    assert found["resource_scrape_error"] == [0]


def test_it_stops_cleanly_with_streams_open(machine, ns):
    running(machine, ns, "echo up; " + IDLE)
    with followed(ns) as log, kubectl(ns, "exec", "-i", "p", "--", "cat") as session:
        print("echo", file=session.stdin, flush=True)
        assert (log.readline(), session.stdout.readline()) == (b"up\n", "echo\n")
        machine.stop_node()
    machine.start_node()
    eventually_equal(lambda: ns.logs("p"), "up\n")
