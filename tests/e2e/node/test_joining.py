"""`sublet node` gets its own certificates, and renews them. The tests play the signer."""

import base64
import datetime
import hashlib
import socket
import ssl
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import condition, eventually, lab, make
from harness.connection import write_kubeconfig
from harness.machine import EVICTION, BareCluster, Machine
from harness.wait import DEADLINE

TOKEN = "abcdef.0123456789abcdef"
CLIENT, SERVING = "kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"
RBAC = "rbac.authorization.k8s.io"


def authority():
    pki = lab.folder() / "pki"
    key = serialization.load_pem_private_key((pki / "ca.key").read_bytes(), None)
    return x509.load_pem_x509_certificate((pki / "ca.crt").read_bytes()), key


def ca_hash():
    how = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return "sha256:" + hashlib.sha256(authority()[0].public_key().public_bytes(*how)).hexdigest()


def binding(kind, role_kind, role, group):
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role}
    subjects = [{"kind": "Group", "name": group}]
    return make.obj(RBAC + "/v1", kind, "joining", roleRef=reference, subjects=subjects)


@pytest.fixture(scope="module")
def cluster():
    """Prepared as kubeadm would."""
    with BareCluster() as started:
        api, link = started.api, started.api.connection
        token_id, secret = TOKEN.split(".")
        data = {"token-id": token_id, "token-secret": secret}
        data["usage-bootstrap-authentication"] = "true"
        api.within("kube-system").create(
            make.secret(f"bootstrap-token-{token_id}", data, type="bootstrap.kubernetes.io/token")
        )
        role = "system:node-bootstrapper"
        api.create(binding("ClusterRoleBinding", "ClusterRole", role, "system:bootstrappers"))
        public = api.within("kube-public")
        info = write_kubeconfig(started.folder / "info", link.server, link.ca, "").read_text()
        public.create(make.configmap("cluster-info", {"kubeconfig": info}))
        rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
        public.create(make.obj(RBAC + "/v1", "Role", "info", rules=rules))
        public.create(binding("RoleBinding", "Role", "info", "system:unauthenticated"))
        yield started


def join_flags(cluster, **changes):
    flags = {"server": cluster.api.connection.server, "token": TOKEN, "ca_hash": ca_hash()}
    return [f"--{name.replace('_', '-')}={value}" for name, value in (flags | changes).items()]


def pending(cluster, name, signer):
    def parse(request):
        return x509.load_pem_x509_csr(base64.b64decode(request["spec"]["request"]))

    return eventually(
        lambda: [
            (request, parse(request))
            for request in cluster.api.list("csr", fieldSelector=f"spec.signerName={signer}")
            if not request["status"] and name in parse(request).subject.rfc4514_string()
        ][0]
    )


def decide(cluster, request, verdict):
    request["status"] = {"conditions": [{"type": verdict, "status": "True", "message": "so be it"}]}
    return cluster.api.replace(request, "approval")


def sign(cluster, machine, signer, seconds=3600):
    """Returns who asked, and the certificate."""
    request, content = pending(cluster, machine.name, signer)
    ca, key = authority()
    now = datetime.datetime.now(datetime.UTC)
    end = now + datetime.timedelta(seconds=seconds)
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(ca.subject, content.subject, content.public_key(), serial)
    builder = builder.not_valid_before(now).not_valid_after(end)
    for extension in content.extensions:
        builder = builder.add_extension(extension.value, extension.critical)
    certificate = builder.sign(key, hashes.SHA256())
    approved = decide(cluster, request, "Approved")
    pem = certificate.public_bytes(serialization.Encoding.PEM)
    approved["status"]["certificate"] = base64.b64encode(pem).decode()
    cluster.api.replace(approved, "status")
    return request["spec"]["username"], certificate


def served(cluster, machine):
    """Verified against the CA and the machine's address."""
    tls = ssl.create_default_context(cadata=cluster.api.connection.ca)
    with tls.wrap_socket(socket.socket(), server_hostname=machine.ip) as link:
        link.connect((machine.ip, 10250))
        return x509.load_der_x509_certificate(link.getpeercert(binary_form=True))


def await_lease_after(cluster, machine, moment):
    leases = cluster.api.within("kube-node-lease")
    leases.wait(
        "lease", machine.name, lambda lease: lease["spec"]["renewTime"] > moment.isoformat()
    )


@pytest.mark.ci
def test_a_token_brings_certificates_that_are_renewed_while_it_runs(cluster):
    with Machine() as machine:
        machine.start_node(*join_flags(cluster), EVICTION)
        asker, first = sign(cluster, machine, CLIENT, seconds=25)
        assert asker == "system:bootstrap:abcdef"
        assert first.subject.rfc4514_string() == f"CN=system:node:{machine.name},O=system:nodes"
        asker, short = sign(cluster, machine, SERVING, seconds=20)
        assert asker == f"system:node:{machine.name}"
        eventually(lambda: served(cluster, machine) == short)

        asker, second = sign(cluster, machine, CLIENT)
        assert asker == f"system:node:{machine.name}"
        _, lasting = sign(cluster, machine, SERVING)
        eventually(lambda: served(cluster, machine) == lasting)
        await_lease_after(cluster, machine, first.not_valid_after)
        assert second.public_key() != first.public_key()
        assert TOKEN not in machine.node.log()
        assert (machine.data_dir / "pki/client.pem").stat().st_mode & 0o777 == 0o600

        log = cluster.record_writes()
        machine.stop_node()
        machine.start_node(EVICTION)
        eventually(lambda: served(cluster, machine) == lasting)
        await_lease_after(cluster, machine, datetime.datetime.now(datetime.UTC))
        assert log.writes("certificatesigningrequests") == []


def test_a_bootstrap_kubeconfig_does_the_same(cluster, tmp_path):
    link = cluster.api.connection
    path = write_kubeconfig(tmp_path / "bootstrap", link.server, link.ca, TOKEN)
    with Machine() as machine:
        machine.start_node(f"--bootstrap-kubeconfig={path}", EVICTION)
        sign(cluster, machine, CLIENT)
        cluster.api.wait("node", machine.name, lambda n: condition(n, "Ready")["status"] == "True")
        machine.stop_node()

        done = run_node(machine.data_dir, f"--bootstrap-kubeconfig={path}")
        assert f"belongs to system:node:{machine.name}" in done.stderr
        done = run_node(machine.data_dir, *join_flags(cluster, ca_hash="sha256:" + "0" * 64))
        assert "has joined another cluster" in done.stderr


def node_command(folder, *flags):
    own = ["--name=other", f"--data-dir={folder}", f"--cri={folder}/none.sock"]
    return [lab.program(), "node", *own, *flags]


def run_node(folder, *flags):
    command = node_command(folder, *flags)
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode in (1, 2) and done.stderr.count("\n") <= 2, done.stderr
    return done


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ca_hash": "sha256:" + "0" * 64}, "does not match --ca-hash"),
        ({"ca_hash": "0" * 64}, "--ca-hash"),
        ({"token": "abcdef.ffffffffffffffff"}, "may have expired; `sublet join-command`"),
        ({"token": "ffffffffffffffff"}, "--token must be"),
        ({"server": "http://127.0.0.1:1"}, "--server"),
    ],
)
def test_a_wrong_line_is_refused_with_its_remedy(cluster, tmp_path, changes, words):
    log = cluster.record_writes()
    done = run_node(tmp_path, *join_flags(cluster, **changes))
    assert words in done.stderr and "ffffffffffffffff" not in done.stderr
    assert not (tmp_path / "kubeconfig").exists()
    assert not [write for write in log.writes() if write.code < 400]


def test_a_denial_ends_the_attempt(cluster, tmp_path):
    command = node_command(tmp_path, *join_flags(cluster))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as node:
        try:
            request, _ = pending(cluster, "other", CLIENT)
            decide(cluster, request, "Denied")
            assert "is Denied: so be it" in node.communicate(timeout=DEADLINE)[1]
        finally:
            node.kill()
