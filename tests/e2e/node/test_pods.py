"""Pods under `sublet node` where upstream is no guide: its own status rules, and faults."""

import json
import signal

import pytest

from harness import condition, consistently, dig, eventually, is_ready, lab, make
from harness.machine import BareCluster, Machine
from harness.mocks import registry, serving

FIRST = "status.containerStatuses.0."
PROBE = {"exec": {"command": ["true"]}, "periodSeconds": 5, "timeoutSeconds": 60}

NODE_FLAGS = ["--check-period=1s"]


@pytest.fixture
def run(ns, machine):
    return lambda name, script=None, **spec: ns.create(
        make.pod(name, script, nodeName=machine.name, **spec)
    )


def wait_for(ns, name, path, value):
    return ns.wait("pod", name, lambda pod: dig(pod, path) == value)


def containers(machine):
    return set(machine.sh("ctr -n k8s.io containers list -q").split())


def running(machine):
    tasks = machine.sh("ctr -n k8s.io tasks list").splitlines()
    return {task.split()[0] for task in tasks if "RUNNING" in task}


def container_id(pod):
    return dig(pod, FIRST + "containerID").removeprefix("containerd://")


def write_manifest(machine, ns, name, **spec):
    manifest = make.pod(name, **spec)
    manifest["metadata"]["namespace"] = ns.namespace
    path = machine.manifests / f"{name}.json"
    path.write_text(json.dumps(manifest))
    return path, f"{name}-{machine.name}"


def check_rejections(cluster, machine):
    def pod(name, requests=None, ports=(), **spec):
        main = {"resources": {"requests": {"cpu": "1m"} | (requests or {})}, "ports": ports}
        return make.pod(name, main=main, nodeName=machine.name, **spec)

    ns = cluster.new_namespace()
    port = [{"containerPort": 80, "hostPort": 18081}]
    ns.create(pod("holder", ports=port))
    ns.wait_ready("holder")
    rejects = {
        "OutOfcpu": {"requests": {"cpu": "9999"}},
        "OutOfmemory": {"requests": {"memory": "99Ti"}},
        "PodOSNotSupported": {"os": {"name": "windows"}},
        "NodeAffinity": {"nodeSelector": {"example.com/disk": "fast"}},
        "NodePorts": {"ports": port},
    }
    audit = cluster.record_writes()
    for reason, fields in rejects.items():
        ns.create(pod(reason.lower(), **fields))
    for reason in rejects:
        status = ns.wait_phase(reason.lower(), "Failed")["status"]
        assert (status["reason"], status["qosClass"]) == (reason, "Burstable")
        assert status["message"].startswith("Pod was rejected: ") and status["startTime"]
        assert "containerStatuses" not in status
        writes = eventually(lambda reason=reason: audit.writes("pods", reason.lower()))
        assert [write.code for write in writes] == [200]
    ns.delete("pods", grace=1)


@pytest.mark.ci
def test_a_rejected_pod_keeps_its_class_where_a_change_is_refused(cluster, machine):
    check_rejections(cluster, machine)


def test_a_rejected_pod_keeps_its_class_where_a_write_could_erase_it():
    with BareCluster("1.31") as old, Machine() as machine:
        check_rejections(old, machine.join(old))
        ns = old.new_namespace()
        ns.create(make.pod("web", nodeName=machine.name))
        ns.wait_ready("web")
        audit = old.record_writes()
        consistently(lambda: not audit.writes("pods", "web"))


@pytest.mark.parametrize(
    ("lacking", "spec"),
    [
        ("device plugins", {"main": {"resources": {"limits": {"example.com/gpu": "1"}}}}),
        (
            "nfs volumes",
            {
                "main": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
                "volumes": [{"name": "data", "nfs": {"server": "nfs.test", "path": "/"}}],
            },
        ),
    ],
)
def test_a_pod_that_needs_what_the_node_lacks_is_told_so(ns, run, lacking, spec):
    run("needy", **spec)
    status = ns.wait_phase("needy", "Failed")["status"]
    assert status["reason"] == "Unsupported" and lacking in status["message"]


@pytest.mark.ci
def test_a_restart_adopts_containers_and_writes_to_no_pod(cluster, machine, ns, run):
    run("web", main={"startupProbe": PROBE, "readinessProbe": PROBE})
    run("done", "true", restartPolicy="Never")
    run("broke", "false", restartPolicy="Never")
    run("leaves")
    web, leaves = ns.wait_ready("web"), ns.wait_ready("leaves")
    done, broke = ns.wait_phase("done", "Succeeded"), ns.wait_phase("broke", "Failed")
    audit = cluster.record_writes()

    machine.node.stop(signal.SIGKILL)
    machine.sh(f"ctr -n k8s.io containers delete {container_id(done)}")
    ns.delete("pod", "leaves", grace=0)
    machine.start_node()
    eventually(lambda: container_id(leaves) not in containers(machine))
    consistently(lambda: not audit.writes("pods", namespace=ns.namespace), 6)
    assert [ns.get("pod", name) for name in ("web", "done", "broke")] == [web, done, broke]
    assert container_id(web) in running(machine)


def test_a_failed_liveness_probe_changes_only_its_container(ns, run):
    alive = PROBE | {"exec": {"command": ["test", "!", "-e", "/tmp/sick"]}, "failureThreshold": 1}
    run("web", containers=[make.container(livenessProbe=alive), make.container(name="other")])
    ns.wait_ready("web")
    theirs = {"status": {"conditions": [{"type": "example.com/seen", "status": "True"}]}}
    before = ns.patch("pod", "web", theirs, sub="status", how="strategic")
    ns.sh("web", "touch /tmp/sick", "main")
    wait_for(ns, "web", FIRST + "restartCount", 1)
    after = ns.wait_ready("web")
    for pod in before, after:
        del pod["status"]["containerStatuses"][0]
        for kind in "Ready", "ContainersReady":
            del condition(pod, kind)["lastTransitionTime"]
    assert after["status"] == before["status"]


def test_readiness_is_put_back_after_another_program_took_it(ns, run):
    run("web")
    ns.wait_ready("web")
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    assert not is_ready(ns.patch("pod", "web", unready, sub="status", how="strategic"))
    ns.wait_ready("web")


def test_a_mirror_that_got_another_class_still_has_its_status(ns, machine):
    defaults = {"type": "Container", "default": {"cpu": "100m", "memory": "64Mi"}}
    ns.create(make.obj("v1", "LimitRange", "defaults", spec={"limits": [defaults]}))
    eventually(
        lambda: ns.create(make.pod("try"), dryRun="All")["status"]["qosClass"] == "Guaranteed"
    )
    path, name = write_manifest(machine, ns, "classed")
    mirror = ns.wait_ready(name)
    assert mirror["status"]["qosClass"] == "Guaranteed"
    assert "/besteffort/" in machine.sh(f"find /sys/fs/cgroup -name {container_id(mirror)}")
    consistently(lambda: ns.get("pod", name) == mirror)
    path.unlink()
    ns.wait_gone("pod", name)


def test_a_broken_manifest_is_shown_and_its_pod_stays(cluster, ns, machine):
    path, name = write_manifest(machine, ns, "fragile")
    mirror, good = ns.wait_ready(name), path.read_text()
    path.write_text(good[:-9])
    events = eventually(lambda: cluster.api.events(machine.name, "InvalidStaticPod"))
    assert str(path) in events[0]["message"]
    assert container_id(mirror) in running(machine)
    path.write_text(good.replace('"main"', '"renamed"'))
    wait_for(ns, name, FIRST + "name", "renamed")
    assert container_id(mirror) not in running(machine)
    path.unlink()
    ns.wait_gone("pod", name)


def test_a_pull_backs_off_until_a_secret_lets_it_in(ns, machine, run):
    def login(name, password):
        config = json.dumps({"auths": {host: {"username": "me", "password": password}}})
        kind = "kubernetes.io/dockerconfigjson"
        ns.create(make.secret(name, {".dockerconfigjson": config}, type=kind))

    with registry(login=b"me:sesame") as port:
        host = f"{lab.NODE_IP}:{port}"
        (machine.folder / "registries" / host).mkdir(parents=True)
        (machine.folder / "registries" / host / "hosts.toml").write_text(
            f'server = "http://{host}"\n[host."http://{host}"]'
        )
        login("stale", "hunter2")
        secrets = [{"name": "stale"}, {"name": "fresh"}]
        run("private", main={"image": f"{host}/private:1"}, imagePullSecrets=secrets)
        pod = wait_for(ns, "private", FIRST + "state.waiting.reason", "ImagePullBackOff")
        assert "401" in dig(pod, FIRST + "state.waiting.message")
        login("fresh", "sesame")
        ns.wait_ready("private")
    assert "hunter2" not in machine.node.log() + json.dumps(ns.events("private"))


def test_https_probes_and_http_hooks_reach_their_server(ns, run):
    seen = []

    def answer(request):
        seen.append((request.path, request.headers["X-Word"], request.headers["User-Agent"]))
        return 200, {}, b"x" * 20000

    with serving(answer, tls=True) as port:

        def get(path):
            word = [{"name": "X-Word", "value": "please"}]
            target = {"host": lab.NODE_IP, "port": port, "scheme": "HTTPS", "httpHeaders": word}
            return {"httpGet": target | {"path": path}}

        hooks = {"postStart": get("/hello"), "preStop": get("/bye")}
        main = {"readinessProbe": get("/ready?deep=1") | {"timeoutSeconds": 60}, "lifecycle": hooks}
        run("web", main=main, terminationGracePeriodSeconds=60)
        ns.wait_ready("web")
        ns.delete("pod", "web")
        ns.wait_gone("pod", "web")
    paths = ["/hello", "/ready?deep=1", "/bye"]
    assert list(dict.fromkeys(seen)) == [(path, "please", "kube-probe/1.34") for path in paths]


def test_a_probe_that_is_sent_to_another_host_passes_with_a_warning(ns, run):
    with serving(lambda _: (302, {"Location": "http://elsewhere.test/"}, b"Found")) as port:
        probe = {"httpGet": {"host": lab.NODE_IP, "port": port}, "timeoutSeconds": 60}
        run("web", main={"readinessProbe": probe})
        ns.wait_ready("web")
        (event,) = eventually(lambda: ns.events("web", "ProbeWarning"))
    assert event["message"].endswith("Probe terminated redirects, Response body: Found")


def test_a_grpc_probe_asks_the_health_service(ns, machine, run):
    """etcd has such a service, and a pod on the machine's network shares its address."""
    url = f"http://{machine.ip}:2379"
    flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    etcd = machine.start("etcd", "etcd", f"--data-dir={machine.folder}/etcd", *flags)
    for name, service in ("known", ""), ("unknown", "no.such.Service"):
        probe = {
            "grpc": {"port": 2379, "service": service},
            "periodSeconds": 1,
            "timeoutSeconds": 60,
        }
        run(name, main={"readinessProbe": probe}, hostNetwork=True)
    ns.wait_ready("known")
    eventually(lambda: any("unknown service" in event["message"] for event in ns.events("unknown")))
    assert not is_ready(ns.get("pod", "unknown"))
    etcd.stop()
    ns.wait("pod", "known", lambda pod: not is_ready(pod))


def test_a_deleted_pod_leaves_nothing(ns, machine, run):
    uid = run("web")["metadata"]["uid"]
    pod = ns.wait_ready("web")
    places = f"/sys/fs/cgroup /var/log {machine.data_dir}"
    traces = f"find {places} -name '*{uid}*' -o -name '*{container_id(pod)}*' 2>/dev/null || true"
    assert "/containers/web_" in machine.sh(traces)
    ns.delete("pod", "web")
    ns.wait_gone("pod", "web")
    eventually(lambda: not machine.sh(traces) and container_id(pod) not in containers(machine))


def test_a_second_deletion_shortens_the_grace_period(ns, run):
    run("stubborn", "exec sleep 9999", terminationGracePeriodSeconds=9999)
    ns.wait_ready("stubborn")
    ns.delete("pod", "stubborn")
    eventually(lambda: ns.events("stubborn", "Killing"))
    ns.delete("pod", "stubborn", grace=1)
    ns.wait_gone("pod", "stubborn")


def test_containers_outlast_containerd(cluster, ns, machine, run):
    run("web", main={"livenessProbe": PROBE | {"periodSeconds": 1, "failureThreshold": 1}})
    web = ns.wait_ready("web")
    machine.kill_runtime()
    node = cluster.api.wait("node", machine.name, lambda node: not is_ready(node))
    assert "runtime" in condition(node, "Ready")["message"]
    run("late")
    machine.start_runtime()
    ns.wait_ready("late")
    cluster.api.wait("node", machine.name, is_ready)
    assert ns.get("pod", "web") == web and container_id(web) in running(machine)


def test_pods_go_on_without_the_api_server(cluster, ns, machine, run):
    run("web")
    first = container_id(ns.wait_ready("web"))
    before = containers(machine)
    cluster.kill()
    try:
        machine.sh(f"ctr -n k8s.io tasks kill -s KILL {first}")
        eventually(lambda: running(machine) - before)
        path, name = write_manifest(machine, ns, "alone")
        eventually(lambda: len(running(machine) - before) == 3)
    finally:
        cluster.start()
    wait_for(ns, "web", FIRST + "restartCount", 1)
    ns.wait_ready(name)
    path.unlink()
