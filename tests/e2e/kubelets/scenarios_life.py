"""Starting, ending and restarting."""

from harness import dig, eventually_equal, is_ready, make
from kubelets.scenario import ended, scenario, settled

FIRST = "containerStatuses.0."
WORK = {"volumes": [{"name": "work", "emptyDir": {}}]}
AT_WORK = {"volumeMounts": [{"name": "work", "mountPath": "/work"}]}
IDLE = "trap 'exit 0' TERM; sleep 9999 & wait"
FAILS_ONCE = "[ -e /work/ran ] || { touch /work/ran; exit 3; }; "


def sidecar(script=None, name="side", **fields):
    return make.container(script, name, restartPolicy="Always", **fields)


def restarted_and_ready(side, count=1):
    side.until(FIRST + "restartCount", count)
    return side.wait(lambda p: dig(p, f"status.{FIRST}state.running") and is_ready(p))


def backing_off(side, statuses=FIRST):
    """The first back-off is short enough to miss, so the figures of each are left out."""
    status = settled(side.until(statuses + "state.waiting.reason", "CrashLoopBackOff"))
    container = dig(status, statuses[:-1])
    assert container.pop("restartCount") >= 1
    container["state"]["waiting"]["message"] = container["state"]["waiting"]["message"].split()[2:]
    return status


@scenario(ci=True)
def a_plain_pod_becomes_ready(side):
    side.run()
    pod = side.ready()
    side.reasons("Pulled", "Created", "Started")
    events = side.api.events("pod", "Started")
    return settled(pod), [(e["message"], e["involvedObject"]["fieldPath"]) for e in events]


@scenario()
def statuses_are_sorted_by_name(side):
    side.run(containers=[make.container(name="zebra"), make.container(name="ant")])
    return settled(side.ready())


@scenario()
def a_pod_on_the_host_network_has_the_nodes_address(side):
    side.run(hostNetwork=True)
    return settled(side.ready())


@scenario(ci=True)
def a_pod_succeeds(side):
    side.run("true", restartPolicy="Never")
    return ended(side, "Succeeded")


@scenario()
def a_pod_fails_with_a_termination_message(side):
    side.run("echo -n 'out of luck' >/dev/termination-log; exit 7", restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def the_log_stands_in_for_a_termination_message(side):
    policy = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    side.run("echo one; echo two; exit 1", main=policy, restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def one_failure_of_two_fails_the_pod(side):
    containers = [make.container("true", "good"), make.container("exit 2", "bad")]
    side.run(containers=containers, restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def a_finished_container_leaves_the_pod_running_and_unready(side):
    side.run(
        containers=[make.container("true", "done"), make.container()], restartPolicy="OnFailure"
    )
    side.until(FIRST + "state.terminated.reason", "Completed")
    return settled(side.until("containerStatuses.1.ready", True))


@scenario()
def on_failure_tries_again_until_it_succeeds(side):
    side.run(FAILS_ONCE + "true", main=AT_WORK, restartPolicy="OnFailure", **WORK)
    status = ended(side, "Succeeded")
    # Upstream has it only if it has not yet collected that container.
    status["containerStatuses"][0].pop("lastState", None)
    return status


@scenario()
def a_container_that_crashed_is_restarted(side):
    side.run(FAILS_ONCE + IDLE, main=AT_WORK, **WORK)
    return settled(restarted_and_ready(side))


@scenario()
def a_container_that_keeps_crashing_backs_off(side):
    side.run("exit 1")
    status = backing_off(side)
    side.reasons("BackOff")
    return status


@scenario()
def a_missing_program_is_a_start_error(side):
    side.run(main={"command": ["/no/such/program"]}, restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def a_container_over_its_memory_limit_is_killed(side):
    limit = {"resources": {"limits": {"memory": "24Mi"}}}
    side.run(
        "sleep 2; exec dd if=/dev/zero of=/dev/null bs=200M", main=limit, restartPolicy="Never"
    )
    return ended(side, "Failed")


@scenario()
def a_new_image_restarts_the_container(side):
    side.run()
    same_by_id = dig(side.ready(), f"status.{FIRST}imageID")
    patch = {"spec": {"containers": [{"name": "main", "image": same_by_id}]}}
    side.api.patch("pod", "pod", patch, how="strategic")
    return settled(restarted_and_ready(side))


@scenario()
def a_deadline_fails_the_pod(side):
    side.run()
    side.ready()
    side.api.patch("pod", "pod", {"spec": {"activeDeadlineSeconds": 1}})
    side.reasons("DeadlineExceeded")
    side.until(FIRST + "state.terminated.exitCode", 0)
    return ended(side, "Failed")


@scenario(ci=True)
def init_containers_run_in_order(side):
    steps = [make.container(f"echo {n} >>/work/order", f"step-{n}", **AT_WORK) for n in "21"]
    side.run("cat /work/order; " + IDLE, main=AT_WORK, initContainers=steps, **WORK)
    return settled(side.ready()), logged(side, "2\n1\n")


def logged(side, text, **query):
    eventually_equal(lambda: side.api.logs("pod", **query), text)
    return text


@scenario()
def a_running_init_container_holds_the_pod_back(side):
    side.run(initContainers=[make.container(name="slow"), make.container("true", "next")])
    return settled(side.until("initContainerStatuses.0.started", True))


@scenario()
def a_failed_init_container_fails_a_pod_that_never_restarts(side):
    side.run(initContainers=[make.container("exit 4", "bad")], restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def a_failing_init_container_backs_off(side):
    side.run(initContainers=[make.container("exit 4", "bad")])
    return backing_off(side, "initContainerStatuses.0.")


@scenario()
def a_sidecar_runs_beside_the_pod(side):
    side.run(initContainers=[sidecar(), make.container("true", "after")])
    return settled(side.ready())


@scenario()
def a_sidecar_that_has_not_started_holds_the_pod_back(side):
    never = {"exec": {"command": ["false"]}, "failureThreshold": 9999}
    side.run(initContainers=[sidecar(startupProbe=never)])
    return settled(side.wait(lambda p: dig(p, "status.initContainerStatuses.0.state.running")))


@scenario()
def a_sidecar_does_not_keep_a_pod_from_succeeding(side):
    stubborn = sidecar("trap 'exit 9' TERM; touch /work/up; sleep 9999 & wait", **AT_WORK)
    script = "until [ -e /work/up ]; do sleep 1; done"
    side.run(script, main=AT_WORK, initContainers=[stubborn], restartPolicy="Never", **WORK)
    side.until("initContainerStatuses.0.state.terminated.exitCode", 9)
    return ended(side, "Succeeded")


@scenario()
def a_sidecar_is_restarted_in_a_pod_that_never_restarts(side):
    side.run(initContainers=[sidecar(FAILS_ONCE + IDLE, **AT_WORK)], restartPolicy="Never", **WORK)
    side.until("initContainerStatuses.0.restartCount", 1)
    pod = side.wait(lambda p: is_ready(p) and dig(p, "status.initContainerStatuses.0.ready"))
    # Upstream removes a dead sidecar at once, on a busy machine before it has reported it.
    del pod["status"]["initContainerStatuses"][0]["lastState"]
    return settled(pod)


def add_ephemeral(side, container):
    patch = {"spec": {"ephemeralContainers": [container]}}
    side.api.patch("pod", "pod", patch, sub="ephemeralcontainers", how="strategic")


@scenario()
def an_ephemeral_container_sees_its_target_and_never_restarts(side):
    side.run("exec sleep 4321")
    side.ready()
    add_ephemeral(
        side, make.container("ps | grep -q '[s]leep 4321'", "look", targetContainerName="main")
    )
    return settled(side.until("ephemeralContainerStatuses.0.state.terminated.exitCode", 0))


@scenario()
def an_ephemeral_container_starts_while_init_is_stuck(side):
    side.run(initContainers=[make.container(name="slow")])
    side.until("initContainerStatuses.0.started", True)
    add_ephemeral(side, make.container(name="look"))
    return settled(side.wait(lambda p: dig(p, "status.ephemeralContainerStatuses.0.state.running")))


@scenario(ci=True)
def a_deleted_pod_that_ends_cleanly_has_succeeded(side):
    side.run("trap 'exit 0' TERM; echo up; sleep 9999 & wait", terminationGracePeriodSeconds=200)
    side.ready()
    logged(side, "up\n")
    return of_any_generation(side.delete_and_keep())


def of_any_generation(pod):
    """Without generations: upstream catches up with them late, and also after the pod's end."""
    status = settled(pod)
    for part in [status, *status["conditions"].values()]:
        part.pop("observedGeneration", None)
    return status


@scenario()
def a_pod_that_ignores_sigterm_is_killed_after_its_grace_period(side):
    side.run("exec sleep 9999", terminationGracePeriodSeconds=3)
    side.ready()
    return of_any_generation(side.delete_and_keep())


@scenario()
def a_pod_deleted_before_it_ran_has_failed(side):
    side.run(main={"image": "lab.local/absent:1", "imagePullPolicy": "Never"})
    side.until(FIRST + "state.waiting.reason", "ErrImageNeverPull")
    status = of_any_generation(side.delete_and_keep())
    # Upstream leaves the reasons from before the pod failed.
    return status | {"conditions": {k: c["status"] for k, c in status["conditions"].items()}}


def signing_off(name):
    goodbye = f"echo {name} >>/work/order; cp /work/order /dev/termination-log; exit 0"
    return f"trap 'sleep 1; {goodbye}' TERM; touch /tmp/up; sleep 9999 & wait"


UP = {
    "readinessProbe": {
        "exec": {"command": ["cat", "/tmp/up"]},
        "periodSeconds": 2,
        "timeoutSeconds": 60,
    }
}


@scenario()
def sidecars_stop_last_and_in_reverse(side):
    sidecars = [sidecar(signing_off(name), name, **AT_WORK, **UP) for name in ("one", "two")]
    spec = WORK | {"initContainers": sidecars, "terminationGracePeriodSeconds": 200}
    side.run(signing_off("main"), main=AT_WORK | UP, **spec)
    side.ready()
    status = of_any_generation(side.delete_and_keep())
    assert dig(status, "initContainerStatuses.0.state.terminated.message") == "main\ntwo\none\n"
    return status


@scenario()
def pre_stop_runs_before_sigterm(side):
    hook = {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >/work/order"]}}}}
    side.run(
        signing_off("main"), main=AT_WORK | UP | hook, terminationGracePeriodSeconds=200, **WORK
    )
    side.ready()
    status = of_any_generation(side.delete_and_keep())
    assert dig(status, FIRST + "state.terminated.message") == "hook\nmain\n"
    return status


@scenario()
def a_pre_stop_hook_cannot_outlast_the_grace_period(side):
    hook = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "9999"]}}}}
    side.run("exec sleep 9999", main=hook, terminationGracePeriodSeconds=2)
    side.ready()
    return of_any_generation(side.delete_and_keep())


@scenario()
def post_start_runs_before_the_pod_is_ready(side):
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "sleep 2; echo -n hooked >/tmp/hook"]}}}
    side.run(main={"lifecycle": hook})
    return settled(side.ready()), side.api.sh("pod", "cat /tmp/hook")


@scenario()
def a_failed_post_start_hook_kills_the_container(side):
    hook = {"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}}
    side.run("exec sleep 9999", main=hook, restartPolicy="Never")
    side.reasons("FailedPostStartHook")
    return ended(side, "Failed")
