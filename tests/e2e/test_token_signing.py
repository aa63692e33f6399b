"""The tokens that sublet signs for pods are those that the tenant's API server would have made."""

import base64
import json
import re
import uuid

import pytest

from harness import dig, eventually, make

NOWHERE = "nowhere"  # so that no pod starts
CONFIG = {"isolation": {"pods": {"schedulers": [NOWHERE]}}}
UNAUDITED = "--audit-log-path="
OPTIONS = ["--service-account-max-token-expiration=2h", "--api-audiences=first,second"]
SOURCES = [
    {"expirationSeconds": 3607},
    {"expirationSeconds": 3607, "audience": "vault"},
    {"expirationSeconds": 600},
    {"expirationSeconds": 86400, "audience": "second"},
]


def with_node(tenant):
    tenant.api.create(make.obj("v1", "Node", NOWHERE))
    return tenant


@pytest.fixture(scope="module")
def signing(module_tenant, version):
    return with_node(module_tenant(version, config=CONFIG, apiserver_args=[UNAUDITED]))


def requests_for_tokens(tenant):
    page = tenant.api.request("GET", "/metrics")
    counts = re.findall(r'^apiserver_request_total\{.*subresource="token".*\} (\d+)$', page, re.M)
    return sum(map(int, counts))


def create_pod(ns, name, account="default"):
    sources = [{"serviceAccountToken": each | {"path": f"t{i}"}} for i, each in enumerate(SOURCES)]
    spec = {"nodeName": NOWHERE, "schedulerName": NOWHERE, "automountServiceAccountToken": False}
    volumes = [{"name": "tokens", "projected": {"sources": sources}}]
    return ns.create(make.pod(name, serviceAccountName=account, volumes=volumes, **spec))


def tokens_of(tenant, pod):
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    data = eventually(lambda: tenant.host_object("secrets", namespace, name))["data"]
    return [base64.b64decode(data[f"token-{i}"]).decode() for i in range(len(SOURCES))]


def issued_by_the_api_server(ns, pod, source):
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
    spec = {"expirationSeconds": source["expirationSeconds"], "boundObjectRef": bound}
    spec["audiences"] = [source["audience"]] if "audience" in source else []
    account = pod["spec"]["serviceAccountName"]
    return ns.post("serviceaccount", account, "token", {"spec": spec})["status"]["token"]


def parts(token):
    return [json.loads(base64.urlsafe_b64decode(each + "==")) for each in token.split(".")[:2]]


def comparable(token):
    """With its times counted from its issue, and only the form of its ID."""
    header, claims = parts(token)
    issued = claims["iat"]
    for holder in claims, claims["kubernetes.io"]:
        for time in {"iat", "nbf", "exp", "warnafter"} & holder.keys():
            holder[time] -= issued
    return header, claims | {"jti": uuid.UUID(claims["jti"]).version}


def user_of(tenant, token):
    spec = {"token": token, "audiences": parts(token)[1]["aud"]}
    review = tenant.api.request(
        "POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": spec}
    )
    return dig(review, "status.user.username")


def signed_pod(tenant, account="default"):
    """A namespace and a pod in it, for whose tokens the API server was not asked."""
    other, ns = tenant.api.new_namespace(), tenant.api.new_namespace()
    if account != "default":
        ns.create(make.obj("v1", "ServiceAccount", account))
    for attempt in range(3):  # a sample may end just in between
        tokens_of(tenant, create_pod(other, f"sample-{attempt}"))
        before = requests_for_tokens(tenant)
        pod = create_pod(ns, f"pod-{attempt}", account)
        tokens_of(tenant, pod)
        if requests_for_tokens(tenant) == before:
            return ns, pod
    raise AssertionError("the API server was asked for each pod")


def assert_as_the_api_servers(tenant):
    ns, pod = signed_pod(tenant, "worker")
    tokens = tokens_of(tenant, pod)
    for token, source in zip(tokens, SOURCES, strict=True):
        assert comparable(token) == comparable(issued_by_the_api_server(ns, pod, source))
        assert user_of(tenant, token) == f"system:serviceaccount:{ns.namespace}:worker"
    assert len({parts(token)[1]["jti"] for token in tokens}) == len(tokens)
    return ns, pod


@pytest.mark.ci
def test_they_are_as_the_api_servers_and_end_with_their_pod(signing):
    ns, pod = assert_as_the_api_servers(signing)
    tokens = tokens_of(signing, pod)
    ns.delete("pod", pod["metadata"]["name"], grace=0)
    eventually(lambda: not any(user_of(signing, token) for token in tokens))


def test_they_follow_the_api_servers_options(new_tenant, version):
    tenant = new_tenant(version, config=CONFIG, apiserver_args=[UNAUDITED, *OPTIONS])
    assert_as_the_api_servers(with_node(tenant))


def test_they_end_with_their_account_and_its_namesake_gives_new_ones(signing):
    ns, pod = signed_pod(signing, "worker")
    old = tokens_of(signing, pod)[0]
    ns.delete("serviceaccount", "worker")
    assert not user_of(signing, old)
    ns.create(make.obj("v1", "ServiceAccount", "worker"))
    eventually(lambda: user_of(signing, tokens_of(signing, pod)[0]))
    assert not user_of(signing, old)


def test_a_policy_for_token_requests_sees_each_one(signing):
    ns, _ = signed_pod(signing)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    rules = {"resourceRules": [rule | {"resources": ["serviceaccounts/token"]}]}
    spec = {"matchConstraints": rules, "validations": [{"expression": "true"}]}
    kind = "ValidatingAdmissionPolicy"
    signing.api.create(make.obj("admissionregistration.k8s.io/v1", kind, "tokens", spec=spec))
    try:
        signing.api.wait(
            kind.lower(), "tokens", lambda policy: dig(policy, "status.observedGeneration")
        )
        before = requests_for_tokens(signing)
        for name in "first", "second":
            tokens_of(signing, create_pod(ns, name))
        eventually(lambda: requests_for_tokens(signing) == before + 2 * len(SOURCES))
    finally:
        signing.api.delete(kind.lower(), "tokens")


def test_an_audit_log_has_each_token(new_tenant):
    tenant = with_node(new_tenant(config=CONFIG))
    ns, writes = tenant.api.new_namespace(), tenant.record_writes()
    for name in "first", "second":
        tokens_of(tenant, create_pod(ns, name))
    eventually(lambda: len(writes.tenant("serviceaccounts/token")) == 2 * len(SOURCES))
