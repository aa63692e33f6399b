"""`sublet serve`: its files, its children, the gate, and stopping."""

import base64
import json
import os
import signal
import socket
import ssl
import subprocess
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Api, ApiError, dig, eventually, lab, make
from harness.connection import write_kubeconfig
from harness.failure import files_in

ZONE = "blue.internal"


@pytest.fixture(scope="module")
def served(module_tenant, version):
    """Has a Role in its namespace only, and a folder that is deep and oddly named."""
    tenant = module_tenant(version, {"dns": {"zone": ZONE}}, namespace_only=True, start=False)
    tenant.controllers = "upstream"
    tenant.data_dir = tenant.folder / ("deep" * 30) / "a b, 'c': #d"
    tenant.kubeconfig = tenant.data_dir / "kubeconfig"
    return tenant.start()


def children(tenant):
    """Process ids by program name."""
    pid = tenant.process.pid
    return {
        Path(f"/proc/{child}/exe").resolve().name: int(child)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    }


def is_gone(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def health(tenant, path):
    """The status and the text of a page of the plain HTTP port."""
    address = json.loads((tenant.data_dir / "serve.json").read_text())["health"]
    try:
        return 200, lab.http_get(f"http://{address}{path}")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def shows_metric(tenant, line):
    return line in health(tenant, "/metrics")[1].splitlines()


@pytest.mark.ci
def test_a_ready_tenant_takes_workloads_and_keeps_its_files_private(served, version):
    assert served.api.request("GET", "/version")["gitVersion"].startswith(f"v{version}.")
    served.api.create(make.pod("first"), dryRun="All")
    assert health(served, "/healthz") == health(served, "/readyz") == (200, "ok\n")
    assert health(served, "/other")[0] == 404
    for path in [served.data_dir, *served.data_dir.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path


def test_service_accounts_get_tokens_of_the_tenants_issuer_and_no_rights(served, tmp_path):
    token = served.api.token("default")
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert claims["iss"] == f"https://kubernetes.default.svc.{ZONE}"

    link = served.api.connection
    with pytest.raises(ApiError) as refusal:
        Api(write_kubeconfig(tmp_path / "account", link.server, link.ca, token)).list("secrets")
    assert refusal.value.code == 403


@pytest.mark.parametrize("name", ["127.0.0.1", "kubernetes", f"kubernetes.default.svc.{ZONE}"])
def test_the_serving_certificate_has_the_names_that_clients_use(served, name):
    context = ssl.create_default_context(cadata=served.api.connection.ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    plain = socket.create_connection((lab.NODE_IP, served.port))
    with context.wrap_socket(plain, server_hostname=name) as secure:
        assert secure.getpeercert()


def test_a_signing_request_gets_a_certificate_that_only_the_tenants_ca_vouches_for(
    served, tmp_path
):
    command = "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ann"
    request = subprocess.check_output([*command.split(), "-keyout", tmp_path / "key"])
    spec = {
        "request": base64.b64encode(request).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    }
    kind = "CertificateSigningRequest"
    served.api.create(make.obj("certificates.k8s.io/v1", kind, "ann", spec=spec))
    served.api.kubectl("certificate", "approve", "ann")
    signed = served.api.wait(kind, "ann", lambda csr: dig(csr, "status.certificate"))
    (tmp_path / "ann").write_bytes(base64.b64decode(dig(signed, "status.certificate")))

    def vouches(authority):
        ca = served.data_dir / f"pki/{authority}.crt"
        return not subprocess.run(["openssl", "verify", "-CAfile", ca, tmp_path / "ann"]).returncode

    assert list(filter(vouches, ["ca", "private-ca", "front-proxy-ca"])) == ["ca"]


@pytest.mark.ci
@pytest.mark.skew
def test_upstreams_controllers_run_without_those_that_would_fight_the_syncer(served):
    system = served.api.within("kube-system")
    wanted = ["deployment", "pvc-protection", "pv-protection", "endpointslice", "namespace"]
    for name in wanted:
        system.wait("serviceaccount", f"{name}-controller")
    served.api.create(make.deployment("none", replicas=0))
    eventually(lambda: served.api.list("replicasets"))

    accounts = {dig(account, "metadata.name") for account in system.list("serviceaccounts")}
    unwanted = {"node-controller", "persistent-volume-binder", "attachdetach-controller"}
    assert not accounts & (unwanted | {"expand-controller", "ttl-controller"})
    assert not system.find("lease", "kube-controller-manager")


def test_the_gate_carries_large_bodies_for_many_clients(served, new_namespace):
    api = new_namespace(served.api)

    def round_trip(number):
        data = {"text": os.urandom(400_000).hex()}
        api.create(make.configmap(f"big-{number}", data))
        return api.get("configmap", f"big-{number}")["data"] == data

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(8)))


@pytest.mark.ci
def test_killed_children_come_back_while_the_gate_holds_clients(served):
    before = children(served)
    assert sorted(before) == ["kube-apiserver", "kube-controller-manager"]
    served.api.close()
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: health(served, "/readyz")[0] == 503)
    assert health(served, "/healthz")[0] == 200

    # A new client has no connection to retry on, so a refusal would fail this.
    assert Api(served.kubeconfig).request("GET", "/readyz") == "ok"
    assert shows_metric(served, 'sublet_child_restarts_total{program="kube-apiserver"} 1')
    served.api.new_namespace()
    assert not set(children(served).values()) & set(before.values())


@pytest.mark.ci
def test_after_kill_9_no_child_is_left_and_the_old_kubeconfig_leads_to_a_holding_gate(served):
    orphans = children(served).values()
    served.kill()
    eventually(lambda: all(map(is_gone, orphans)))

    served.start(wait=False)
    with eventually(lambda: socket.create_connection((lab.NODE_IP, served.port))):
        eventually(lambda: shows_metric(served, 'sublet_gate_connections{state="held"} 1'))
    assert Api(served.kubeconfig).request("GET", "/readyz") == "ok"
    served.wait_ready()


@pytest.mark.ci
def test_a_restart_keeps_keys_and_state_and_sends_no_write(served, version):
    served.api.create(make.configmap("kept", {"a": "b"}))
    served.settle()
    keys, kubeconfig = files_in(served.data_dir / "pki"), served.kubeconfig.read_text()
    stopped = children(served).values()
    writes = served.record_writes()
    host_audit = lab.folder() / "log/audit"
    earlier = host_audit.stat().st_size

    watch = served.api.connection.dial()
    watch.request("GET", "/api/v1/pods?watch=1")
    assert watch.getresponse().status == 200
    served.stop()
    assert all(map(is_gone, stopped))
    assert not served.kubeconfig.exists() and not (served.data_dir / "serve.json").exists()

    served.start()
    assert files_in(served.data_dir / "pki") == keys
    assert served.kubeconfig.read_text() == kubeconfig
    assert served.api.get("configmap", "kept")["data"] == {"a": "b"}
    assert not writes.all()
    # Access reviews have no namespace, so only their sender tells them from other tenants'.
    sender = f'"username":"system:serviceaccount:{served.host.namespace}:'
    assert sender.encode() not in host_audit.read_bytes()[earlier:]
    identity = json.loads((served.data_dir / "tenant.json").read_text())
    assert identity["kubeVersion"].startswith(version)


def test_a_second_tenant_on_the_same_etcd_gets_its_namespace_and_a_state_of_its_own(new_tenant):
    new_tenant(store="etcd").api.create(make.configmap("mine", {}))
    other = new_tenant(store="etcd")
    assert other.host.find("namespace", other.host.namespace)
    assert not other.api.find("configmap", "mine")


@pytest.mark.ci
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_start_up_stops_it_cleanly(new_tenant, number):
    tenant = new_tenant(start=False, flags=[f"--etcd-servers=http://127.0.0.1:{lab.free_port()}"])
    tenant.start(wait=False)
    child = eventually(lambda: tenant.data_dir.exists() and children(tenant)["kube-apiserver"])
    assert health(tenant, "/readyz")[0] == 503
    assert not tenant.kubeconfig.exists()

    process, tenant.process = tenant.process, None
    process.send_signal(number)
    assert process.wait(60) == 0
    assert is_gone(child) and not tenant.log()
