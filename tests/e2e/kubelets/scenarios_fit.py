"""Admission, images, resources and confinement."""

import json

from harness import condition, dig, eventually, lab, make
from kubelets.scenario import scenario, settled
from kubelets.scenarios_life import FIRST, IDLE, of_any_generation, restarted_and_ready

CGROUP = """cd /sys/fs/cgroup
cat cpu/cpu.shares cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes \
2>/dev/null || cat cpu.weight cpu.max memory.max; cat /proc/1/oom_score_adj"""


def sized(cpu, memory, **fields):
    return {"resources": {"limits": {"cpu": cpu, "memory": memory}}, **fields}


def requesting(**requests):
    return {"resources": {"requests": requests}}


def rejected(side, name="pod", **spec):
    side.run(name=name, **spec)
    status = settled(side.until("phase", "Failed", name))
    side.reasons(status["reason"], name=name)
    return status


def waiting(side, reason):
    return settled(side.until(FIRST + "state.waiting.reason", reason))


def pod_cgroup(side, pod):
    """The path of the pod's own cgroup, and its limits."""
    script = f"""cd /sys/fs/cgroup
    find . -name pod{dig(pod, "metadata.uid")} | sort | while read d; do
    for f in cpu.shares cpu.cfs_quota_us memory.limit_in_bytes cpu.weight cpu.max memory.max; do
    [ ! -e $d/$f ] || echo $d/$f $(cat $d/$f); done; done"""
    found = side.machine.sh(script).splitlines()
    assert len(found) == 3
    return found


@scenario(ci=True)
def too_much_cpu_is_rejected(side):
    return rejected(side, main=requesting(cpu="9999"))


@scenario()
def too_much_memory_is_rejected(side):
    return rejected(side, main=requesting(memory="99Ti"))


@scenario()
def another_operating_system_is_rejected(side):
    return rejected(side, os={"name": "windows"})


@scenario()
def a_selector_that_does_not_match_is_rejected(side):
    return rejected(side, nodeSelector={"example.com/disk": "fast"})


@scenario()
def an_unsafe_sysctl_is_rejected(side):
    return rejected(side, securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]})


@scenario()
def a_host_port_leads_to_the_pod_and_is_its_alone(side):
    ports = {"ports": [{"containerPort": 8080, "hostPort": 18080}]}
    side.run("echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; " + IDLE, main=ports)
    side.ready()
    page = eventually(lambda: lab.http_get(f"http://{side.machine.ip}:18080/"))
    return page, rejected(side, "second", main=ports)


@scenario()
def an_absent_image_may_not_be_pulled(side):
    side.run(main={"image": "lab.local/absent:1", "imagePullPolicy": "Never"})
    return waiting(side, "ErrImageNeverPull")


@scenario()
def a_failed_pull_backs_off(side):
    side.run(main={"image": "127.0.0.1:1/absent:1"})
    side.reasons("Pulling", "Failed", "BackOff")
    return waiting(side, "ImagePullBackOff")


@scenario()
def a_malformed_image_name_is_reported(side):
    side.run(main={"image": "lab.local/Upper:1"})
    status = waiting(side, "InvalidImageName")
    assert "lab.local/Upper:1" in dig(status, FIRST + "state.waiting").pop("message")
    return status


@scenario()
def a_container_waits_for_its_config_map(side):
    source = {"configMapKeyRef": {"name": "late", "key": "word"}}
    side.run(main={"env": [{"name": "WORD", "valueFrom": source}]})
    before = waiting(side, "CreateContainerConfigError")
    side.api.create(make.configmap("late", {"word": "here"}))
    return before, settled(side.ready())


@scenario()
def an_image_that_runs_as_root_is_refused_where_it_must_not(side):
    side.run(securityContext={"runAsNonRoot": True})
    return waiting(side, "CreateContainerConfigError")


@scenario()
def a_security_context_is_enforced(side):
    shared = {"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000]}
    shared["sysctls"] = [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "81"}]
    shared["seccompProfile"] = {"type": "RuntimeDefault"}
    own = {"runAsUser": 1001, "readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False}
    own["capabilities"] = {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}
    side.run(main={"securityContext": own}, securityContext=shared)
    script = """id; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status; touch /tmp/x 2>&1
    cat /proc/sys/net/ipv4/ip_unprivileged_port_start"""
    return settled(side.ready()), side.api.sh("pod", script)


@scenario()
def only_a_privileged_container_may_add_a_network_device(side):
    side.run(main={"securityContext": {"privileged": True}})
    side.run(name="plain")
    side.ready()
    side.ready("plain")
    script = "grep CapEff /proc/1/status; ip link add lan type bridge 2>&1 && echo added; true"
    privileged, plain = (side.api.sh(name, script) for name in ("pod", "plain"))
    assert "added" in privileged and "not permitted" in plain
    return privileged, plain


@scenario()
def a_plain_container_is_confined_as_usual(side):
    side.run(main={"workingDir": "/tmp"})
    script = """id; pwd; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status
    cut -d' ' -f2 /proc/mounts | grep -E '^/(proc|sys/firmware)' | sort"""
    return settled(side.ready()), side.api.sh("pod", script), side.api.sh("pod", CGROUP)


@scenario()
def containers_may_share_their_processes(side):
    containers = [make.container("exec sleep 1234", "one"), make.container(name="two")]
    side.run(containers=containers, shareProcessNamespace=True)
    return settled(side.ready()), side.api.sh("pod", "ps | grep -c '[s]leep 1234$'", "two")


@scenario()
def a_runtime_class_names_the_handler_and_adds_overhead(side):
    name, overhead = side.api.namespace, {"podFixed": {"cpu": "10m", "memory": "8Mi"}}
    side.api.create(
        make.obj("node.k8s.io/v1", "RuntimeClass", name, handler="runc", overhead=overhead)
    )
    eventually(lambda: side.run(main=sized("100m", "32Mi"), runtimeClassName=name))
    pod = side.ready()
    return settled(pod), pod_cgroup(side, pod)


@scenario()
def an_unknown_runtime_handler_keeps_the_pod_waiting(side):
    name = side.api.namespace
    side.api.create(make.obj("node.k8s.io/v1", "RuntimeClass", name, handler="absent"))
    eventually(lambda: side.run(runtimeClassName=name))
    side.reasons("FailedCreatePodSandBox")
    return waiting(side, "ContainerCreating")


@scenario()
def a_guaranteed_pod_gets_its_cgroups(side):
    side.run(main=sized("150m", "48Mi"))
    pod = side.ready()
    return settled(pod), side.api.sh("pod", CGROUP), pod_cgroup(side, pod)


@scenario()
def a_pod_has_no_limit_that_one_of_its_containers_lacks(side):
    loose = make.container(name="loose", **requesting(cpu="30m", memory="200Mi"))
    side.run(containers=[loose, make.container(**sized("100m", "32Mi"))])
    pod = side.ready()
    return settled(pod), side.api.sh("pod", CGROUP, "loose"), pod_cgroup(side, pod)


def resize(side, **main):
    patch = {"spec": {"containers": [{"name": "main", **main}]}}
    side.api.patch("pod", "pod", patch, sub="resize", how="strategic")


def resized(side, memory):
    side.until(FIRST + "resources.limits.memory", memory)
    pod = side.wait(lambda p: not condition(p, "PodResizeInProgress"))
    return settled(pod), side.api.sh("pod", CGROUP), pod_cgroup(side, pod)


@scenario(ci=True)
def a_container_is_resized_in_place(side):
    def amounts(cpu, memory):
        return dict.fromkeys(["requests", "limits"], {"cpu": cpu, "memory": memory})

    side.run(main=sized("100m", "32Mi"))
    side.ready()
    resize(side, resources=amounts("200m", "64Mi"))
    larger = resized(side, "64Mi")
    resize(side, resources=amounts("150m", "48Mi"))
    return larger, resized(side, "48Mi")


@scenario()
def a_resize_restarts_a_container_that_asks_for_it(side):
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    resources = {"requests": {"memory": "16Mi"}, "limits": {"memory": "32Mi"}}
    side.run(main={"resources": resources, "resizePolicy": policy})
    side.ready()
    resize(side, resources={"limits": {"memory": "64Mi"}})
    restarted_and_ready(side)
    return resized(side, "64Mi")


@scenario()
def a_resize_beyond_the_node_is_infeasible(side):
    side.run(main=requesting(cpu="10m"))
    side.ready()
    resize(side, **requesting(cpu="9999"))
    return of_any_generation(side.wait(lambda p: condition(p, "PodResizePending")))


@scenario()
def a_static_pod_has_a_mirror_that_comes_back(side):
    manifest = make.pod("fixed")
    manifest["metadata"]["namespace"] = side.api.namespace
    path, name = side.machine.manifests / f"{side.api.namespace}.json", f"fixed-{side.machine.name}"
    path.write_text(json.dumps(manifest))
    first = side.ready(name)
    side.api.delete("pod", name)
    side.wait(lambda pod: dig(pod, "metadata.uid") != dig(first, "metadata.uid"), name)
    second = side.ready(name)
    assert dig(second, f"status.{FIRST}containerID") == dig(first, f"status.{FIRST}containerID")
    path.unlink()
    side.api.wait_gone("pod", name)
    return settled(second), dig(second, "metadata.ownerReferences"), second["spec"]
