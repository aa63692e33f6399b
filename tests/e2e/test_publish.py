"""Kubeconfigs that `serve` publishes on the host, and their renewal."""

import base64
import datetime
import json

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import eventually, lab, make
from harness.api import Api

RENEW_BEFORE = datetime.timedelta(days=90)


def make_due(tenant, leaf, seconds):
    """Signs the same certificate again, with an end that makes it due so soon."""
    pki = tenant.data_dir / "pki"
    text = (pki / f"{leaf}.pem").read_bytes()
    old = x509.load_pem_x509_certificate(text)
    end = datetime.datetime.utcnow() + RENEW_BEFORE + datetime.timedelta(seconds=seconds)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        old.serial_number,
        old.not_valid_before,
        end,
        list(old.extensions),
    )
    authority = pki / ("client-ca.key" if leaf == "admin" else "ca.key")
    new = builder.sign(
        serialization.load_pem_private_key(authority.read_bytes(), None), hashes.SHA256()
    )
    key = text[text.index(b"-----END CERTIFICATE-----") :].partition(b"\n")[2]
    (pki / f"{leaf}.pem").write_bytes(new.public_bytes(serialization.Encoding.PEM) + key)


def lasts_a_year(certificate):
    return certificate.not_valid_after > datetime.datetime.utcnow() + 4 * RENEW_BEFORE


def test_certificates_are_renewed_in_time_and_cut_nobody_off(new_tenant, tmp_path):
    tenant = new_tenant(start=False)
    tenant.config = {
        "expose": {"url": f"https://{lab.NODE_IP}:{tenant.port}"},
        "publish": {"secrets": [{"name": "flux", "format": "flux"}]},
    }
    tenant.start()

    def published(name):
        (tmp_path / name).write_bytes(
            base64.b64decode(tenant.host.get("secret", "flux")["data"]["value"])
        )
        user = yaml.safe_load((tmp_path / name).read_text())["users"][0]["user"]
        return x509.load_pem_x509_certificate(base64.b64decode(user["client-certificate-data"]))

    def served():
        link = old.connection.dial()
        link.connect()
        with link.sock as socket:
            return x509.load_der_x509_certificate(socket.getpeercert(binary_form=True))

    # The watch must be open before they are due, however long a start takes.
    for seconds in (15, 45, 135):
        tenant.stop()
        for leaf in ("admin", "apiserver", "sublet"):
            make_due(tenant, leaf, seconds)
        tenant.start()
        before = published("old")
        old = Api(tmp_path / "old")
        watch = old.connection.dial(timeout=120)
        watch.request("GET", old.path("secrets") + "?watch=true")
        events = watch.getresponse()
        if not lasts_a_year(served()):
            break
        watch.close()
    assert not lasts_a_year(before)

    eventually(lambda: lasts_a_year(published("new")) and lasts_a_year(served()), timeout=180)
    Api(tmp_path / "new").create(make.secret("after", {}))
    assert json.loads(events.readline())["object"]["metadata"]["name"] == "after"
    old.close()
    assert old.get("secret", "after")
    watch.close()
    tenant.assert_quiet()


@pytest.mark.ci
def test_a_secret_in_another_namespace_needs_rights_on_that_one_alone(new_tenant, host_ns):
    targets = [
        {"name": name, "namespace": host_ns.namespace, "format": "argocd"}
        for name in ("cluster", "denied")
    ]
    config = {"expose": {"url": "https://blue.example:6443"}, "publish": {"secrets": targets}}
    tenant = new_tenant(config=config, namespace_only=True, start=False)
    host_ns.create(make.obj("v1", "Secret", "cluster", {"sublet.dev/tenant": tenant.name}))
    rule = {
        "apiGroups": [""],
        "resources": ["secrets"],
        "resourceNames": ["cluster"],
        "verbs": ["get", "list", "watch", "patch"],
    }
    _, role, binding = make.role_for("e2e-serve", tenant.host.namespace, [rule])
    host_ns.create(role)
    host_ns.create(binding)
    tenant.start()

    secret = host_ns.wait("secret", "cluster", lambda found: found.get("data"))
    data = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
    assert secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"] == "cluster"
    assert (data["name"], data["server"]) == (tenant.name, "https://blue.example:6443")
    tls = json.loads(data["config"])["tlsClientConfig"]
    assert base64.b64decode(tls["caData"]).decode() == tenant.api.connection.ca
    assert f"cannot publish the Secret {host_ns.namespace}/denied" in tenant.log()
    assert tls["keyData"] not in tenant.log()
