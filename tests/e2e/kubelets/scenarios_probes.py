"""Probes and readiness."""

from harness import condition, dig, eventually
from kubelets.scenario import ended, scenario, settled
from kubelets.scenarios_life import AT_WORK, FIRST, IDLE, WORK, restarted_and_ready

SERVES = "echo ok >/tmp/index.html; httpd -p 8080 -h /tmp; " + IDLE


def probe(**fields):
    return {"periodSeconds": 2, "timeoutSeconds": 60, **fields}


def command(script, **fields):
    return probe(exec={"command": ["sh", "-c", script]}, **fields)


def unready(side):
    side.reasons("Unhealthy")
    return settled(side.wait(lambda p: dig(p, f"status.{FIRST}state.running")))


@scenario(ci=True)
def readiness_follows_an_exec_probe(side):
    side.run(main={"readinessProbe": command("cat /tmp/ready", failureThreshold=1)})
    before = unready(side)
    side.api.sh("pod", "touch /tmp/ready")
    between = settled(side.ready())
    side.api.sh("pod", "rm /tmp/ready")
    return before, between, settled(side.until(FIRST + "ready", False))


@scenario()
def an_exec_probe_that_times_out_fails(side):
    side.run(main={"readinessProbe": command("sleep 30", timeoutSeconds=1, periodSeconds=20)})
    return unready(side)


@scenario(ci=True)
def an_http_probe_finds_a_named_port(side):
    ports = [{"name": "web", "containerPort": 8080}]
    side.run(SERVES, main={"ports": ports, "readinessProbe": probe(httpGet={"port": "web"})})
    return settled(side.ready())


@scenario()
def an_http_probe_fails_on_404(side):
    side.run(SERVES, main={"readinessProbe": probe(httpGet={"port": 8080, "path": "/none"})})
    message = "Readiness probe failed: HTTP probe failed with statuscode: 404"
    eventually(lambda: message in [event["message"] for event in side.api.events("pod")])
    return unready(side)


@scenario()
def an_http_probe_follows_a_redirect(side):
    # A folder's name without its slash leads to the folder, which has no index.
    check = probe(httpGet={"port": 8080, "path": "/folder"})
    side.run("mkdir /tmp/folder; " + SERVES, main={"readinessProbe": check})
    eventually(lambda: any("404" in event["message"] for event in side.api.events("pod")))
    return unready(side)


@scenario()
def a_tcp_probe_passes_on_an_open_port(side):
    side.run(SERVES, main={"readinessProbe": probe(tcpSocket={"port": 8080})})
    return settled(side.ready())


@scenario()
def a_tcp_probe_fails_on_a_closed_port(side):
    side.run(main={"readinessProbe": probe(tcpSocket={"port": 8080})})
    return unready(side)


@scenario()
def a_grpc_probe_fails_on_a_closed_port(side):
    side.run(main={"readinessProbe": probe(grpc={"port": 8080}, timeoutSeconds=1)})
    return unready(side)


@scenario()
def a_failed_liveness_probe_restarts_the_container(side):
    script = "echo >>/work/runs; " + IDLE
    alive = command("[ $$(wc -l </work/runs) -gt 1 ]", failureThreshold=1, initialDelaySeconds=3)
    side.run(script, main=AT_WORK | {"livenessProbe": alive}, **WORK)
    side.reasons("Unhealthy", "Killing")
    return settled(restarted_and_ready(side))


@scenario()
def a_failed_liveness_probe_ends_a_pod_that_never_restarts(side):
    alive = command("false", failureThreshold=1)
    side.run("exec sleep 9999", main={"livenessProbe": alive}, restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def a_startup_probe_holds_the_liveness_probe_back(side):
    starting = command("cat /tmp/up", failureThreshold=9999)
    alive = command("cat /tmp/up", failureThreshold=1)
    side.run(main={"startupProbe": starting, "livenessProbe": alive})
    before = unready(side)
    side.api.sh("pod", "touch /tmp/up")
    return before, settled(side.ready())


@scenario()
def a_failed_startup_probe_kills_the_container(side):
    starting = command("false", failureThreshold=2)
    side.run("exec sleep 9999", main={"startupProbe": starting}, restartPolicy="Never")
    return ended(side, "Failed")


@scenario()
def a_readiness_gate_must_open_too(side):
    def open_gate(status):
        patch = {"status": {"conditions": [{"type": "example.com/gate", "status": status}]}}
        side.api.patch("pod", "pod", patch, sub="status", how="strategic")

    side.run(readinessGates=[{"conditionType": "example.com/gate"}])
    absent = settled(side.until(FIRST + "ready", True))
    open_gate("False")
    closed = settled(side.wait(lambda p: "but False" in condition(p, "Ready")["message"]))
    open_gate("True")
    return absent, closed, settled(side.ready())
