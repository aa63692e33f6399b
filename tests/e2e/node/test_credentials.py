"""Image credential providers, under `sublet node` and under upstream's kubelet.

The provider is a script, since a cloud's own needs that cloud.
"""

import json

import pytest

from harness import dig, eventually, lab, make
from harness.machine import Machine
from harness.mocks import registry
from harness.monitoring import RBAC

PROTOCOL = "credentialprovider.kubelet.k8s.io/v1"
PROVIDER = """#!/bin/sh
request=$(cat)
echo "$request" >>"$0.asked"
[ "$1" = login ] || { echo "$request: not today" >&2; exit 1; }
echo "$ANSWER"
"""


def provider(name, host, verb="login", **token):
    auth = {host: {"username": "me", "password": "sesame"}}
    answer = {"apiVersion": PROTOCOL, "kind": "CredentialProviderResponse", "auth": auth}
    answer = json.dumps(answer | {"cacheKeyType": "Registry"})
    audience = {"serviceAccountTokenAudience": "registry", "requireServiceAccount": True}
    return {
        "name": name,
        "apiVersion": PROTOCOL,
        "matchImages": [f"{host}/{name}"],
        "defaultCacheDuration": "1h",
        "args": [verb],
        "env": [{"name": "ANSWER", "value": answer}],
    } | ({"tokenAttributes": audience | token} if token else {})


@pytest.fixture(scope="module")
def host(cluster):
    """A registry that wants a password. Nodes may ask for tokens that are meant for it."""
    verbs = ["request-serviceaccounts-token-audience"]
    rules = [{"apiGroups": [""], "resources": ["registry"], "verbs": verbs}]
    cluster.api.create(make.obj(RBAC + "/v1", "ClusterRole", "audience", rules=rules))
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "audience"}
    nodes = [{"apiGroup": RBAC, "kind": "Group", "name": "system:nodes"}]
    cluster.api.create(
        make.obj(RBAC + "/v1", "ClusterRoleBinding", "audience", roleRef=role, subjects=nodes)
    )
    with registry(login=b"me:sesame") as port:
        yield f"{lab.NODE_IP}:{port}"


@pytest.fixture(scope="module", params=[pytest.param("sublet", marks=pytest.mark.ci), "upstream"])
def machine(request, cluster, host):
    role = {"requiredServiceAccountAnnotationKeys": ["example.com/role"]}
    providers = [
        provider("plain", host),
        provider("broken", host, "refuse", cacheType="Token"),
        provider("personal", host, cacheType="ServiceAccount", **role),
    ]
    config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
    with Machine(request.param) as made:
        (made.folder / "providers.json").write_text(json.dumps(config | {"providers": providers}))
        for each in providers:
            (made.folder / each["name"]).write_text(PROVIDER)
            (made.folder / each["name"]).chmod(0o755)
        (made.folder / "registries" / host).mkdir(parents=True)
        (made.folder / "registries" / host / "hosts.toml").write_text(
            f'server = "http://{host}"\n[host."http://{host}"]'
        )
        yield made.join(
            cluster,
            f"--image-credential-provider-config={made.folder}/providers.json",
            f"--image-credential-provider-bin-dir={made.folder}",
            upstream=request.param == "upstream",
        )


def run(ns, machine, name, image, **spec):
    main = {"image": image, "imagePullPolicy": "Always"}
    ns.create(make.pod(name, main=main, nodeName=machine.name, **spec))


def is_refused(pod):
    why = dig(pod, "status.containerStatuses.0.state.waiting.message", "")
    return "401 Unauthorized" in why


def requests(machine, name):
    return [
        json.loads(line) for line in (machine.folder / f"{name}.asked").read_text().splitlines()
    ]


def test_a_provider_is_asked_once_and_only_for_its_images(machine, host, ns):
    run(ns, machine, "stranger", f"{host}/other/app:1")
    for name in ("first", "second"):
        run(ns, machine, name, f"{host}/plain/{name}:1")
        ns.wait_ready(name)
    ns.wait("pod", "stranger", is_refused)
    asked = {"apiVersion": PROTOCOL, "kind": "CredentialProviderRequest"}
    assert requests(machine, "plain") == [asked | {"image": f"{host}/plain/first"}]


def test_a_provider_gets_the_token_of_an_account_that_is_marked(machine, host, ns):
    marks = {"example.com/role": "reader", "example.com/other": "x"}
    ns.create(make.obj("v1", "ServiceAccount", "reader", annotations=marks))
    for name in ("first", "second"):
        run(ns, machine, name, f"{host}/personal/app:1", serviceAccountName="reader")
        ns.wait_ready(name)
    run(ns, machine, "unmarked", f"{host}/personal/app:1")
    ns.wait("pod", "unmarked", is_refused)

    [asked] = requests(machine, "personal")
    assert asked["serviceAccountAnnotations"] == {"example.com/role": "reader"}
    spec = {"token": asked["serviceAccountToken"], "audiences": ["registry"]}
    review = ns.create(make.obj("authentication.k8s.io/v1", "TokenReview", "", spec=spec))
    user = dig(review, "status.user")
    assert user["username"] == f"system:serviceaccount:{ns.namespace}:reader"
    assert user["extra"]["authentication.kubernetes.io/pod-name"] == ["first"]


def test_a_secret_serves_when_the_provider_fails(machine, host, ns):
    login = json.dumps({"auths": {host: {"username": "me", "password": "sesame"}}})
    ns.create(
        make.secret("login", {".dockerconfigjson": login}, type="kubernetes.io/dockerconfigjson")
    )
    run(ns, machine, "pod", f"{host}/broken/app:1", imagePullSecrets=[{"name": "login"}])
    ns.wait_ready("pod")
    assert "not today" in machine.node.log()
    if machine.name == "sublet":
        eventually(lambda: ns.events("pod", "FailedCredentialProvider"))
        told = machine.node.log() + json.dumps(ns.events("pod"))
        assert requests(machine, "broken")[0]["serviceAccountToken"][-40:] not in told
        assert "sesame" not in told
