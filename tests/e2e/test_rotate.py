"""`sublet rotate`: old keys stop working, and pods keep running."""

import base64
import json
import shutil
import subprocess

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID

from harness import Api, ApiError, dig, eventually, eventually_equal, gate, lab, make
from harness.connection import write_kubeconfig
from harness.machine import Machine
from harness.private import PrivateTenant
from harness.replicas import EtcdCluster
from harness.verbs import sublet

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
FIRST_RELEASE = lab.ROOT / "tests/e2e/formats/0.1/data.tar.zst"


def rotate(tenant, *flags):
    printed = sublet("rotate", f"--data-dir={tenant.data_dir}", *flags).stdout
    tenant.wait_ready()
    return printed


def copy_of(tenant, name="copy"):
    return Api(shutil.copy(tenant.kubeconfig, tenant.folder / name))


def with_token(tenant, token, ca):
    return Api(write_kubeconfig(tenant.folder / "token", tenant.api.connection.server, ca, token))


def works(api):
    try:
        return bool(api.request("GET", "/api"))
    except ApiError as error:
        assert error.code == 401
        return False


def container_of(tenant, name):
    return dig(tenant.host_pod("default", name), "status.containerStatuses")[0]["containerID"]


def mounted(tenant, pod):
    """Its token and its authority. An update of the pod has the kubelet refresh them."""
    note = {"metadata": {"annotations": {"looked-at": str(lab.free_port())}}}
    name = tenant.host_name("default", pod)
    tenant.host.patch("pod", name, note)
    return tenant.host.sh(name, f"cd {ACCOUNT}; cat token; echo; cat ca.crt").split("\n", 1)


@pytest.fixture(scope="module")
def blue(module_tenant):
    tenant = module_tenant(config={"publish": {"secrets": [{"name": "ci"}]}}, namespace_only=True)
    tenant.api.create(make.pod("web"))
    tenant.api.wait_ready("web")
    running = container_of(tenant, "web")
    yield tenant
    assert container_of(tenant, "web") == running


@pytest.mark.ci
def test_a_copied_kubeconfig_stops_working_and_no_pod_restarts(blue):
    copy, running, (token, ca) = copy_of(blue), container_of(blue, "web"), mounted(blue, "web")
    groups = copy.kubectl("auth", "whoami", "-o=jsonpath={..groups}").stdout
    assert "sublet:admins" in groups and "system:masters" not in groups
    revoked = (blue.data_dir / "pki/client-ca.crt").read_text()

    assert rotate(blue) == "the old credentials no longer work\n"
    assert not works(copy) and works(blue.api) and works(with_token(blue, token, ca))
    assert container_of(blue, "web") == running

    (blue.folder / "ci").write_bytes(
        base64.b64decode(dig(blue.host.get("secret", "ci"), "data.config"))
    )
    assert Api(blue.folder / "ci").list("namespaces")
    blue.api.within("kube-system").wait(
        "configmap",
        "extension-apiserver-authentication",
        lambda found: revoked not in found["data"]["client-ca-file"],
    )
    blue.assert_quiet(2)


def test_pods_get_new_tokens_and_the_old_ones_end_with_the_overlap(blue):
    secret = make.secret("lasting", {}) | {"type": "kubernetes.io/service-account-token"}
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    blue.api.create(secret)
    lasting = dig(
        blue.api.wait("secret", "lasting", lambda found: dig(found, "data.token")), "data"
    )
    old, ca = mounted(blue, "web")

    assert "tokens work until" in rotate(blue, "--service-account-key")
    assert works(with_token(blue, old, ca))
    eventually(lambda: mounted(blue, "web")[0] != old)
    renewed = blue.api.wait("secret", "lasting", lambda found: found["data"] != lasting)
    assert works(with_token(blue, mounted(blue, "web")[0], ca))
    assert works(with_token(blue, base64.b64decode(dig(renewed, "data.token")).decode(), ca))
    blue.assert_quiet(2)

    rotate(blue, "--service-account-key", "--overlap=5s")
    eventually(lambda: not works(with_token(blue, old, ca)))
    eventually(lambda: works(with_token(blue, mounted(blue, "web")[0], ca)))


def test_pods_that_loaded_the_old_authority_go_on_and_a_restore_revives_nothing(blue):
    copy, (token, old_ca) = copy_of(blue), mounted(blue, "web")
    signed = gate.Client(blue, pem=gate.certificate(blue, [(NameOID.COMMON_NAME, "ann")]))
    sublet("snapshot", f"--data-dir={blue.data_dir}", blue.folder / "before")

    assert "authorities work until" in rotate(blue, "--authorities")
    assert works(copy) and signed.get("/api")[0] == 200
    rotate(blue, "--authorities", "--overlap=0")
    assert not works(copy) and signed.get("/api")[0] == 401
    new_ca = blue.api.connection.ca
    eventually_equal(lambda: mounted(blue, "web")[1], new_ca)
    assert new_ca != old_ca and works(with_token(blue, token, old_ca))
    assert with_token(blue, token, old_ca).kubectl("get", "--raw=/api")
    assert blue.api.sh("web", "echo through") == "through\n"

    current = copy_of(blue, "current")
    blue.stop()
    sublet("restore", f"--data-dir={blue.data_dir}", blue.folder / "before")
    blue.start()
    assert works(current) and not works(copy)


def test_it_ends_the_first_releases_certificate_and_what_a_sleeping_gate_remembers(new_tenant):
    tenant = new_tenant(**gate.SLEEPER)
    tenant.stop()
    unpack = ["tar", "--zstd", "-xf", FIRST_RELEASE, "-C", tenant.folder, "--wildcards"]
    (tenant.folder / "old").mkdir()
    subprocess.run([*unpack, "--transform=s,.*/,old/,", "*pki/ca.*"], check=True)
    shutil.copytree(tenant.folder / "old", tenant.data_dir / "pki", dirs_exist_ok=True)
    tenant.start()
    subject = [(NameOID.ORGANIZATION_NAME, "system:masters"), (NameOID.COMMON_NAME, "admin")]
    master = gate.Client(tenant, pem=gate.certificate(tenant, subject))

    def answered_asleep():
        assert master.get("/api")[0] == 200
        tenant.fall_asleep()
        return master.get("/api")[0] == 200 and tenant.status()["state"] == "asleep"

    eventually(answered_asleep, timeout=180)
    rotate(tenant)
    assert master.get("/api")[0] == 401
    tenant.fall_asleep()
    assert master.get("/api")[0] == 401


def test_replicas_rotate_together(new_tenant):
    with EtcdCluster(1) as etcd:
        first = new_tenant(start=False)
        first.flags = [*etcd.admit(first.name), "--replicated"]
        second = new_tenant(name=first.name, flags=first.flags, start=False)
        copies = [copy_of(replica.start()) for replica in (first, second)]

        rotate(second, "--credentials", "--service-account-key", "--authorities")
        eventually(lambda: not any(map(works, copies)))
        first.wait_ready()
        assert first.api.connection.ca == second.api.connection.ca
        assert works(with_token(first, second.api.token("default"), first.api.connection.ca))
        second.stop()
        first.stop()


def test_a_private_node_follows_new_authorities():
    with PrivateTenant() as tenant, Machine("follower") as machine:
        tenant.join(machine)
        tenant.api.create(make.pod("web"))
        running = dig(tenant.api.wait_ready("web"), "status.containerStatuses")[0]["containerID"]

        def issuer(path):
            return x509.load_pem_x509_certificate(path.read_bytes()).issuer

        rotate(tenant, "--authorities")
        for leaf, authority in ("client.pem", "ca.crt"), ("server.pem", "node-ca.crt"):
            eventually_equal(
                lambda leaf=leaf: issuer(machine.data_dir / "pki" / leaf),
                issuer(tenant.data_dir / "pki" / authority),
            )

        # As when the overlap has ended.
        tenant.stop()
        record = tenant.data_dir / "pki/rotation.json"
        record.write_text(json.dumps(json.loads(record.read_text()) | {"retired": []}))
        tenant.start()
        assert (machine.data_dir / "pki/ca.crt").read_text() == tenant.api.connection.ca
        eventually_equal(lambda: tenant.api.sh("web", "echo through"), "through\n")
        tenant.api.create(make.pod("later"))
        tenant.api.wait_ready("later")
        status = dig(tenant.api.get("pod", "web"), "status.containerStatuses")[0]
        assert status["containerID"] == running


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        ([], 2, "either a tenant's name or --data-dir"),
        (["blue", "--overlap=soon"], 2, "at most 8760h"),
        (["--data-dir=/nonexistent"], 1, "find a tenant's keys in /nonexistent"),
        (["no-such-tenant"], 1, "no-such-tenant"),
    ],
)
def test_bad_input_gets_a_clear_error(args, code, message):
    assert message in sublet("rotate", *args, code=code).stderr
