"""Tenants with nodes of their own: two that run `sublet node`, and one with upstream's kubelet."""

import contextlib
import datetime
import itertools
import json
import socket
import subprocess
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import (
    Api,
    ApiError,
    condition,
    dig,
    eventually,
    eventually_equal,
    is_ready,
    lab,
    make,
    network,
)
from harness.machine import Machine
from harness.private import PrivateTenant, node_is_ready

CONFIG = {"privateNodes": {"silenceLimit": "30s"}}
HASTY = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "tolerationSeconds": 1}
    | {"effect": "NoExecute"}
    for key in ("unreachable", "not-ready")
]


@pytest.fixture(scope="module")
def tenant():
    with PrivateTenant(config=CONFIG) as started:
        yield started


@pytest.fixture(scope="module")
def join(tenant):
    """`join(name)` gives the machine of that name, which has joined."""
    with contextlib.ExitStack() as cleanup:
        joined = {}

        def machine(name):
            if name not in joined:
                joined[name] = cleanup.enter_context(Machine(name))
                tenant.join(joined[name], upstream=name == "kubelet")
            return joined[name]

        yield machine


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def sublet(*args):
    done = subprocess.run([lab.program(), *map(str, args)], capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize("name", [pytest.param("one", marks=pytest.mark.ci), "kubelet"])
def test_a_machine_joins_and_runs_pods_that_find_services_and_the_api(join, ns, name):
    join(name)
    ns.create(network.serving_pod("web", **on(name)))
    ns.create(network.web_service())
    pod = ns.wait_ready("web")
    assert pod["status"]["podIP"].startswith("10.246.")

    url = f"http://web.{ns.namespace}"  # "web" alone is the pod's own name
    eventually_equal(lambda: ns.sh("web", f"timeout 5 wget -qO- {url}"), "web")
    assert "10.97.0.1" in ns.sh("web", "nslookup kubernetes.default.svc.cluster.local")
    answer = ns.sh("web", "timeout 5 wget -O- http://kubernetes.default:443 2>&1; true")
    assert "400 Bad Request" in answer  # the API server speaks only TLS
    # As for webhooks and aggregated APIs. The control plane has no route to pods.
    eventually_equal(lambda: ns.get("service", "web:http", "proxy/index.html"), "web")


def test_pods_on_different_nodes_reach_each_other_under_their_own_addresses(join, ns):
    names = [join(name).name for name in ("one", "two", "kubelet")]
    script = "echo up >/tmp/index.html; exec httpd -vv -f -p 8080 -h /tmp"
    ns.create(make.daemonset("web", script))
    ns.wait("daemonset", "web", lambda found: dig(found, "status.numberReady") == len(names))

    for source, target in itertools.permutations(ns.list("pods"), 2):
        fetch = f"timeout 5 wget -qO- http://{target['status']['podIP']}:8080"
        eventually_equal(lambda s=source, f=fetch: ns.sh(s["metadata"]["name"], f), "up\n")
        eventually(
            lambda s=source, t=target: s["status"]["podIP"] in ns.logs(t["metadata"]["name"])
        )


def test_a_node_reads_and_changes_only_what_is_its_own(tenant, join, ns):
    join("two")
    as_node = Api(join("one").data_dir / "kubeconfig")
    ns.create(make.secret("unused", {"key": "value"}))

    def refusal(*args):
        return as_node.kubectl(*args, check=False).stderr

    assert "Forbidden" in refusal("get", "secret", "unused", "-n", ns.namespace)
    assert "Forbidden" in refusal("label", "node", "two", "a=b")
    assert not refusal("label", "node", "one", "a=b")


def test_a_node_that_was_given_up_speaks_for_itself_and_its_pods_again(tenant, join, ns):
    join("one")
    ns.create(make.pod("p", **on("one")))
    ns.wait_ready("p")
    lost = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    tenant.api.patch("node", "one", lost, sub="status", how="strategic")
    eventually(lambda: ns.events("p", "NodeNotReady"))
    tenant.api.wait("node", "one", node_is_ready)
    ns.wait_ready("p")


def test_an_address_that_a_node_merely_claims_is_not_dialled(tenant):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": mock.getsockname()[1]}},
        }
        tenant.api.create(make.obj("v1", "Node", "made-up", status=status))
        pod = tenant.api.create(make.pod("p", nodeName="made-up"))
        try:
            with pytest.raises(ApiError, match="isolation.egress.cluster"):
                tenant.api.logs("p")
            mock.setblocking(False)
            with pytest.raises(BlockingIOError):
                mock.accept()
        finally:
            tenant.api.delete("pod", pod["metadata"]["name"], grace=0)
            tenant.api.delete("node", "made-up")


def age(path, authority):
    """Rewrites the certificate in `path` as one that has used up nearly all its life."""
    text = path.read_bytes()
    old = x509.load_pem_x509_certificate(text)
    now, day = datetime.datetime.utcnow(), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        1,
        now - 99 * day,
        now + day,
        list(old.extensions),
    )
    key = serialization.load_pem_private_key(authority.read_bytes(), None)
    aged = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    path.write_bytes(text.replace(old.public_bytes(serialization.Encoding.PEM), aged))


@pytest.mark.parametrize("name", ["one", "kubelet"])
def test_a_node_renews_both_certificates_without_a_token(tenant, join, ns, name):
    machine = join(name)
    if name == "kubelet":
        pki = machine.folder / "mounts/var/lib/kubelet/pki"
        files = [pki / f"kubelet-{kind}-current.pem" for kind in ("client", "server")]
    else:
        files = [machine.data_dir / "pki" / f"{kind}.pem" for kind in ("client", "server")]

    def current(path):  # the kubelet's are links, as seen inside its machine
        return path.with_name(Path(path.readlink()).name) if path.is_symlink() else path

    command = machine.node.process.args[3:]
    machine.node.stop()
    tenant.api.within("kube-system").delete(
        "secrets", fieldSelector="type=bootstrap.kubernetes.io/token"
    )
    for path, authority in zip(files, ["ca.key", "node-ca.key"], strict=True):
        age(current(path), tenant.data_dir / "pki" / authority)
    machine.node = machine.start("node", *command)

    for path in files:
        eventually(
            lambda p=path: x509.load_pem_x509_certificate(current(p).read_bytes()).serial_number > 1
        )
    ns.create(make.pod("p", "echo hello; sleep 999", **on(name)))
    eventually_equal(lambda: ns.logs("p"), "hello\n")


def test_a_token_expires_and_is_removed(tenant):
    line = tenant.join_command("--ttl=5s")
    token = line[line.index("--token") + 1]
    name = "bootstrap-token-" + token.partition(".")[0]
    tenant.api.within("kube-system").wait_gone("secret", name)
    assert token not in tenant.log()


def test_kubeadm_trusts_the_cluster_by_its_token_and_hash(tenant, tmp_path):
    line = tenant.join_command()
    value = dict(itertools.pairwise(line))
    ca = tmp_path / "pki/ca.crt"
    discovery = {
        "apiServerEndpoint": value["--server"].removeprefix("https://"),
        "token": value["--token"],
        "caCertHashes": [value["--ca-hash"]],
    }
    config = make.obj("kubeadm.k8s.io/v1beta4", "JoinConfiguration", None, caCertPath=str(ca))
    del config["metadata"]
    (tmp_path / "join.json").write_text(
        json.dumps(config | {"discovery": {"bootstrapToken": discovery}})
    )
    command = [lab.kube_bin(lab.NEWEST) / "kubeadm", "join", "phase", "preflight", "-v1"]
    command += ["--ignore-preflight-errors=all", f"--config={tmp_path}/join.json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "signature and contents are valid" in done.stderr, done.stderr


def test_an_autoscaler_reads_usage_from_the_nodes(join, ns):
    join("one")
    main = {"resources": {"requests": {"memory": "16Ki"}}}
    ns.create(make.deployment("web", pod={"main": main} | on("one")))
    target = {"type": "AverageValue", "averageValue": "1Ki"}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 2,
        "metrics": [{"type": "Resource", "resource": {"name": "memory", "target": target}}],
    }
    ns.create(make.obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec))
    ns.wait("deployment", "web", lambda found: found["spec"]["replicas"] == 2)


def test_at_rest_and_across_a_restart_only_nodes_write(tenant, join):
    join("one")
    while tenant.api.dropped:
        tenant.api.wait_gone("namespace", tenant.api.dropped.pop())
    writes = tenant.record_writes()
    tenant.restart()
    lease = tenant.api.within("kube-node-lease").get("lease", "one")
    tenant.api.within("kube-node-lease").wait("lease", "one", lambda now: now != lease)
    asking = {"leases", "subjectaccessreviews", "tokenreviews"}
    assert [write for write in writes.tenant() if write.resource not in asking] == []
    assert tenant.status()["reason"] == "it has nodes of its own"


def test_when_a_node_dies_its_pods_are_replaced_on_the_other(tenant, join, ns):
    join("one")
    doomed = join("two")
    place = {"tolerations": HASTY, "nodeSelector": {"test": "dying"}}
    tenant.api.patch("node", "two", {"metadata": {"labels": {"test": "dying"}}})
    script = "echo up >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
    ns.create(make.deployment("web", 2, script, pod=place))
    ns.create(network.web_service())

    def serving_nodes():
        live = [pod for pod in ns.list("pods") if is_ready(pod)]
        return [pod["spec"]["nodeName"] for pod in live]

    eventually_equal(serving_nodes, ["two", "two"])
    tenant.api.patch("node", "one", {"metadata": {"labels": {"test": "dying"}}})
    doomed.close()

    eventually_equal(serving_nodes, ["one", "one"])
    assert condition(tenant.api.get("node", "two"), "Ready")["reason"] == "NodeStatusUnknown"
    survivor = next(filter(is_ready, ns.list("pods")))["metadata"]["name"]
    asking = "for try in 1 2 3 4 5 6; do timeout 5 wget -qO- http://web; done"
    eventually_equal(lambda: ns.sh(survivor, asking), "up\n" * 6)

    route = f"via {doomed.ip} "
    assert route in join("one").sh("ip route")
    tenant.api.delete("node", "two")
    eventually(lambda: route not in join("one").sh("ip route"))


def test_upstreams_controllers_serve_private_nodes_too():
    with PrivateTenant(controllers="upstream") as tenant, Machine() as machine:
        assert node_is_ready(tenant.join(machine))
        ns = tenant.api.new_namespace()
        ns.create(make.deployment("web", script="echo hello; sleep 999"))
        name = eventually(lambda: ns.list("pods")[0]["metadata"]["name"])
        eventually_equal(lambda: ns.logs(name), "hello\n")


def test_bad_input_is_refused_in_one_line(tenant, host, tmp_path):
    def serve(*flags, config=None):
        if config:
            (tmp_path / "config").write_text(config)
            flags = (*flags, f"--config={tmp_path}/config")
        own = [f"--listen={lab.NODE_IP}:0", f"--kube-bin={lab.kube_bin(lab.NEWEST)}"]
        return sublet("serve", "--name=t", f"--data-dir={tmp_path}/t", *own, *flags)

    private = "--private-nodes"
    for (code, text), want_code, want in [
        (serve(private, "--host-namespace=x"), 2, "leave out --host-namespace"),
        (serve(private, config="privateNodes: {podRange: 'fd00::/64'}"), 1, "an IPv4 range"),
        (serve(private, config="privateNodes: {podRange: 10.96.1.0/24}"), 1, "overlap"),
        (serve(), 1, "has nodes of its own; give --private-nodes"),
        (sublet("join-command", "--ttl=99h"), 2, "from 1s to 24h"),
        (sublet("join-command", f"--data-dir={tmp_path}/none"), 1, "no tenant is ready"),
        (sublet("join-command", f"--kubeconfig={host.kubeconfig}"), 1, "takes no nodes"),
    ]:
        assert (code, want in text, text.count("\n")) == (want_code, True, 1), text
