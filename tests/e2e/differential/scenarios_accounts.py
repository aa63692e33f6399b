"""Service accounts, the root CA, tokens, roles and certificates."""

import base64
import json
import ssl
import subprocess
import tempfile

from differential.scenario import scenario
from harness import condition, dig, eventually, make
from harness.api import unique_name

ROOT_CA = "kube-root-ca.crt"
RBAC = "rbac.authorization.k8s.io/v1"
CERTIFICATES = "certificates.k8s.io/v1"


def holds_own_ca(ns):
    return lambda config_map: config_map["data"] == {"ca.crt": ns.connection.ca}


def without_ca(obj):
    """Each tenant has its own."""
    obj.get("data", {}).pop("ca.crt", None)


@scenario("serviceaccounts configmaps", adjust=without_ca, ci=True)
def a_namespace_gets_an_account_and_the_root_ca(ns):
    ns.wait("configmap", ROOT_CA, holds_own_ca(ns))


@scenario("serviceaccounts configmaps", adjust=without_ca)
def the_account_and_the_root_ca_come_back(ns):
    for kind, name in [("serviceaccount", "default"), ("configmap", ROOT_CA)]:
        uid = dig(ns.wait(kind, name), "metadata.uid")
        ns.delete(kind, name)
        ns.wait(kind, name, lambda obj, uid=uid: dig(obj, "metadata.uid") != uid)
    edit = {"metadata": {"labels": {"mine": "1"}}, "data": {"ca.crt": "x", "more": "y"}}
    ns.patch("configmap", ROOT_CA, edit)
    ns.wait("configmap", ROOT_CA, holds_own_ca(ns))


def token_secret(name, account):
    notes = {"kubernetes.io/service-account.name": account}
    return make.obj("v1", "Secret", name, None, notes, type="kubernetes.io/service-account-token")


def decoded(text):
    return base64.urlsafe_b64decode(text + "==").decode()


def without_keys(obj):
    without_ca(obj)
    obj.get("data", {}).pop("token", None)


@scenario("secrets serviceaccounts", adjust=without_keys, ci=True)
def a_token_secret_is_filled_and_logs_in(ns):
    ns.create(make.obj("v1", "ServiceAccount", "robot"))
    ns.create(token_secret("key", "robot"))
    data = ns.wait("secret", "key", lambda secret: dig(secret, "data.token"))["data"]
    assert decoded(data["ca.crt"]) == ns.connection.ca
    token = decoded(data["token"])
    review = make.obj("authentication.k8s.io/v1", "TokenReview", None, spec={"token": token})
    user = eventually(lambda: ns.create(review)["status"]["user"]["username"])
    ns.delete("secret", "key")  # the API server labels a token once it is used
    ns.create(token_secret("other", "robot"))
    return user, json.loads(decoded(token.split(".")[1]))


@scenario("secrets serviceaccounts")
def token_secrets_go_with_their_account(ns):
    ns.create(make.obj("v1", "ServiceAccount", "robot"))
    ns.create(make.obj("v1", "ServiceAccount", "lister", secrets=[{"name": "listed"}]))
    for name, account in [("key", "robot"), ("listed", "lister")]:
        ns.create(token_secret(name, account))
        ns.wait("secret", name, lambda secret: dig(secret, "data.token"))
    ns.create(token_secret("stray", "nobody"))
    ns.delete("serviceaccount", "robot")
    ns.delete("secret", "listed")
    ns.wait_gone("secret", "key")
    ns.wait_gone("secret", "stray")


@scenario("clusterroles")
def cluster_roles_are_aggregated(ns):
    def role(name, label=None, *verbs, **fields):
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]} for verb in verbs]
        name, labels = f"{ns.namespace}-{name}", label and {ns.namespace: label}
        ns.create(make.obj(RBAC, "ClusterRole", name, labels, rules=rules, **fields))

    selectors = [{"matchLabels": {ns.namespace: label}} for label in ("first", "second")]
    role("all", aggregationRule={"clusterRoleSelectors": selectors})
    role("a", "second", "get", "list")
    role("b", "first", "list", "watch")
    role("c", "first", "delete")
    ns.wait("clusterrole", ns.namespace + "-all", lambda role: len(role["rules"] or []) == 4)
    ns.delete("clusterrole", ns.namespace + "-c")


def openssl(*args, text=None):
    return subprocess.run(
        ["openssl", *args], input=text, capture_output=True, text=True, check=True
    ).stdout


def request_certificate(ns, signer, subject, usages, *options, approve=True, **spec):
    """Returns what the decided request says, and what its certificate says."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "/dev/null"]
    pem = openssl("req", "-new", *key, "-subj", subject, *options)
    spec |= {"signerName": "kubernetes.io/" + signer, "usages": usages}
    spec["request"] = base64.b64encode(pem.encode()).decode()
    name = unique_name("csr")
    made = ns.create(make.obj(CERTIFICATES, "CertificateSigningRequest", name, spec=spec))
    if approve:
        made["status"] = {"conditions": [{"type": "Approved", "status": "True"}]}
        ns.replace(made, "approval")
    status = ns.wait("csr", name, lambda r: dig(r, "status.certificate") or condition(r, "Failed"))[
        "status"
    ]
    if "certificate" not in status:
        return status
    pem = decoded(status.pop("certificate"))
    assert "OK" in verified(pem, ns.connection.ca)
    wanted = "keyUsage,extendedKeyUsage,basicConstraints,subjectAltName"
    dates = openssl("x509", "-noout", "-dates", text=pem).splitlines()
    start, end = (ssl.cert_time_to_seconds(line.partition("=")[2]) for line in dates)
    return status, end - start, openssl("x509", "-noout", "-subject", "-ext", wanted, text=pem)


def verified(pem, ca):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(ca)
        file.flush()
        return openssl("verify", "-CAfile", file.name, text=pem)


CLIENT = ["digital signature", "client auth"]
NODE = "/O=system:nodes/CN=system:node:n"


@scenario(ci=True)
def approved_requests_are_signed(ns):
    names = ["-addext", "subjectAltName=DNS:n.example,IP:10.0.0.1", "-addext"]
    names += ["basicConstraints=CA:TRUE"]
    serving = ["digital signature", "key encipherment", "server auth"]
    return [
        request_certificate(ns, "kube-apiserver-client", "/O=dev/CN=ann", ["client auth"]),
        request_certificate(ns, "kube-apiserver-client", "/CN=bo", CLIENT, expirationSeconds=3600),
        request_certificate(ns, "kubelet-serving", NODE, serving, *names),
    ]


@scenario()
def a_kubelet_is_approved_by_itself(ns):
    return request_certificate(ns, "kube-apiserver-client-kubelet", NODE, CLIENT, approve=False)


@scenario()
def requests_that_do_not_fit_their_signer_fail(ns):
    serving = ["digital signature", "server auth"]
    return [
        request_certificate(ns, "kube-apiserver-client", "/CN=ann", serving),
        request_certificate(ns, "kube-apiserver-client-kubelet", "/O=dev/CN=ann", CLIENT),
        request_certificate(ns, "kubelet-serving", NODE, serving),
    ]
