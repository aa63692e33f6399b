"""Encrypted Secrets, the audit log and OIDC, as --config sets them."""

import base64
import json
import ssl
import stat
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import dig, eventually, lab, make
from harness.api import Api, ApiError
from harness.connection import write_kubeconfig


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Provider(ThreadingHTTPServer):
    """An OpenID provider on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(self.server.document(self.path)).encode())

        def log_message(self, *_):
            pass

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self.Handler)
        cert, key = folder / "cert", folder / "key"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=p"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
        subprocess.run([*command.split(), *names], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cert, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.ca, self.url = cert.read_text(), f"https://127.0.0.1:{self.server_port}"
        self.key = rsa.generate_private_key(65537, 2048)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def document(self, path):
        modulus = base64url(self.key.public_key().public_numbers().n.to_bytes(256, "big"))
        keys = {"keys": [{"kty": "RSA", "n": modulus, "e": "AQAB"}]}
        return keys if path == "/keys" else {"issuer": self.url, "jwks_uri": self.url + "/keys"}

    def token(self, **claims):
        claims = {"iss": self.url, "aud": "blue", "exp": int(time.time()) + 600} | claims
        text = ".".join(base64url(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return (
            f"{text}.{base64url(self.key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"
        )


def configure(tenant, **options):
    """In place of the harness's file, whose flags set an audit log of their own."""
    path = tenant.folder / "own-config"
    config = {"apiServer": options, "dns": {"resolvers": []}}
    path.write_text(yaml.safe_dump(tenant.config | config))
    tenant.options["config"] = path
    return tenant


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def guarded(module_tenant, provider):
    oidc = {"issuerURL": provider.url, "clientID": "blue", "ca": provider.ca}
    oidc |= {"usernamePrefix": "sso:", "groupsClaim": "teams", "requiredClaims": {"org": "a b"}}
    audit = {"rules": [{"level": "Metadata", "resources": [{"resources": ["configmaps"]}]}]}
    config = {
        "access": {"roles": [{"clusterRole": "view", "groups": ["ops"]}]},
        "publish": {"secrets": [{"name": "people"}, {"name": "robot", "certificate": True}]},
    }
    tenant = module_tenant(config=config, start=False)
    return configure(tenant, encryptSecrets=True, audit=audit, oidc=oidc).start()


def whoami(tenant, token):
    link = tenant.api.connection
    api = Api(write_kubeconfig(tenant.folder / "user", link.server, link.ca, token))
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return api.request("POST", path, review)["status"]["userInfo"]


def stored(tenant):
    return b"".join(path.read_bytes() for path in tenant.data_dir.glob("state.db*"))


def value_of(tenant, name):
    return base64.b64decode(dig(tenant.api.get("secret", name), "data.word")).decode()


def test_the_providers_tokens_log_in(guarded, provider):
    token = provider.token(sub="u1", org="a b", teams=["ops"])
    user = eventually(lambda: whoami(guarded, token))
    assert (user["username"], user["groups"][0]) == ("sso:u1", "ops")
    for wrong in ({"org": "other"}, {"org": "a b", "aud": "green"}):
        with pytest.raises(ApiError, match="401"):
            whoami(guarded, provider.token(sub="u1", **wrong))


def test_a_group_has_its_role_and_the_published_kubeconfig_holds_no_secret(guarded, provider):
    def user_in(name):
        data = guarded.host.wait("secret", name)["data"]["config"]
        return yaml.safe_load(base64.b64decode(data))["users"][0]["user"]

    assert list(user_in("people")) == ["exec"] and "client-key-data" in user_in("robot")
    assert f"--oidc-issuer-url={provider.url}" in user_in("people")["exec"]["args"]

    link, token = guarded.api.connection, provider.token(sub="u1", org="a b", teams=["ops"])
    member = Api(write_kubeconfig(guarded.folder / "member", link.server, link.ca, token))
    eventually(lambda: member.list("serviceaccounts"))
    with pytest.raises(ApiError, match="403"):
        member.list("secrets")


@pytest.mark.ci
def test_the_audit_log_follows_its_rules(guarded):
    guarded.api.create(make.secret("unaudited", {"word": "x"}))
    guarded.api.create(make.configmap("audited", {}))
    log = guarded.data_dir / "log/audit.log"
    eventually(lambda: '"name":"audited"' in log.read_text())
    assert "unaudited" not in log.read_text()


def test_only_the_owner_can_read_the_data_folder(guarded):
    paths = [guarded.data_dir, *guarded.data_dir.rglob("*")]
    assert guarded.data_dir / "pki/secrets.key" in paths
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_clone_has_the_encrypted_secrets_under_a_key_of_its_own(guarded, new_tenant):
    token = make.secret("token", {}, type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    guarded.api.create(token)
    guarded.api.create(make.secret("cloned", {"word": "cloned-plain-text"}))
    original = guarded.api.wait("secret", "token", lambda secret: dig(secret, "data.token"))

    sublet, archive = lab.program(), guarded.folder / "to-clone"
    clone = configure(new_tenant(start=False), encryptSecrets=True)
    subprocess.run([sublet, "snapshot", "--data-dir", guarded.data_dir, archive], check=True)
    flags = [f"--data-dir={clone.data_dir}", "--as-new", f"--name={clone.name}"]
    subprocess.run([sublet, "restore", *flags, archive], check=True)
    clone.start()

    assert value_of(clone, "cloned") == "cloned-plain-text"
    assert b"cloned-plain-text" not in stored(clone)
    assert len({(each.data_dir / "pki/secrets.key").read_text() for each in (guarded, clone)}) == 2
    minted = clone.api.wait("secret", "token", lambda secret: dig(secret, "data.token"))
    assert minted["data"]["token"] != original["data"]["token"]


def test_secrets_are_encrypted_and_outlast_a_restore_and_the_setting(guarded):
    guarded.api.create(make.secret("sealed", {"word": "first-plain-text"}))
    assert b"first-plain-text" not in stored(guarded)

    sublet, archive = lab.program(), guarded.folder / "archive"
    subprocess.run([sublet, "snapshot", "--data-dir", guarded.data_dir, archive], check=True)
    guarded.stop()
    subprocess.run([sublet, "restore", "--data-dir", guarded.data_dir, archive], check=True)

    configure(guarded).start()
    guarded.api.create(make.secret("open", {"word": "second-plain-text"}))
    assert value_of(guarded, "sealed") == "first-plain-text"
    assert b"second-plain-text" in stored(guarded)
