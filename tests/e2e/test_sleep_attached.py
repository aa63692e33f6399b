"""A tenant sleeps while clients watch it and renew Leases, and answers only what was allowed."""

import contextlib
import datetime
import json
import os
import random
import signal
import subprocess
import time

import pytest
from cryptography.x509 import NameOID

from harness import eventually, eventually_equal, lab, make
from harness.gate import (
    PROTOBUF,
    SLEEPER,
    Client,
    Reflector,
    answers,
    certificate,
    kept_awake,
    wakes,
)

LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"
WIDGETS = "/apis/example.com/v1/namespaces/{}/widgets"
SETTLING = 12  # how long after a change of rights an answer first counts
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1").split()]


def reasons(tenant):
    return {need["why"] for need in tenant.status().get("keptAwakeBy", [])}


@contextlib.contextmanager
def no_wake(tenant):
    """Not by a client, that is: other tests change the classes of the host."""
    tenant.fall_asleep()
    before = wakes(tenant, "client")
    yield
    assert wakes(tenant, "client") == before, tenant.status()


@contextlib.contextmanager
def a_wake(tenant):
    tenant.fall_asleep()
    before = wakes(tenant)
    yield
    assert wakes(tenant) > before


def account(tenant, name, **spec):
    asked = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
    token = tenant.api.post("serviceaccount", name, "token", asked)["status"]["token"]
    return Client(tenant, token=token)


def renewed(lease, **spec):
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return lease | {"spec": lease["spec"] | {"renewTime": now} | spec}


def renew(client, lease, **spec):
    path = LEASES.format("default", lease["metadata"]["name"])
    status, body = client.send("PUT", path, renewed(lease, **spec))
    assert status == 200, body
    return json.loads(body)


def new_lease(tenant, name):
    lease = make.obj("coordination.k8s.io/v1", "Lease", name, spec={"holderIdentity": "a"})
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "controller": False}
    owner["uid"] = tenant.api.get("serviceaccount", "default")["metadata"]["uid"]
    lease["metadata"] |= {"labels": {"a": ""}, "annotations": {"b": "<é>"}}
    lease["metadata"]["ownerReferences"] = [owner]
    return tenant.api.create(renewed(lease, leaseTransitions=0))


@pytest.fixture(scope="module")
def sleeper(module_tenant):
    tenant = module_tenant(**SLEEPER)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = "apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com"
    tenant.api.create(make.obj(*definition, spec=spec))
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    for name in ("operator", "demoted", "deleted"):
        for obj in make.role_for(name, "default", [everything]):
            tenant.api.create(obj)
    eventually(lambda: tenant.api.list("widgets") == [])
    time.sleep(SETTLING + 1)
    return tenant


@pytest.mark.ci
def test_it_sleeps_under_watches_and_renewals_and_they_go_on_after_a_wake(sleeper):
    operator, path = account(sleeper, "operator"), "/api/v1/namespaces/default/configmaps"
    with (
        Reflector(operator, path) as old,
        Reflector(operator, path, seconds=2, protobuf=True) as renewing,
    ):
        eventually(lambda: old.watches and renewing.watches)
        lease = renew(operator, new_lease(sleeper, "leader"))
        with no_wake(sleeper):
            woken = wakes(sleeper, "client")
            eventually(lambda: answers(sleeper, "watch") > 1)
            while answers(sleeper, "lease") < 2:
                sleeper.fall_asleep()
                lease = renew(operator, lease)
                assert wakes(sleeper, "client") == woken

        made = sleeper.api.create(make.configmap("news", {}))["metadata"]["resourceVersion"]
        for each in (old, renewing):
            eventually_equal(lambda each=each: each.events, [("ADDED", "news", made)])
        assert old.watches == 1
    assert sleeper.api.get("lease", "leader") == lease


def test_its_answers_are_the_api_servers_own(sleeper):
    admin, lease = Client.admin(sleeper), new_lease(sleeper, "read")
    path = LEASES.format("default", "read")
    asked = [
        (each, {}) for each in ("/version", "/readyz", "/livez?verbose", "/api", "/apis/apps/v1")
    ]
    asked += [
        (
            "/apis",
            {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"},
        )
    ]
    asked += [(path, {"Accept": PROTOBUF})]
    lease = renew(admin, lease)
    awake = [admin.get(each, **headers) for each, headers in asked]
    assert (
        admin.get(path)[0] == admin.get("/metrics")[0] == Client(sleeper).get("/healthz")[0] == 200
    )
    with no_wake(sleeper):
        assert [admin.get(each, **headers) for each, headers in asked] == awake
        assert json.loads(admin.get(path)[1]) == lease
        assert b"sublet_asleep 1" in admin.get("/metrics")[1]
        assert Client(sleeper).get("/healthz") == (200, b"ok")
        lease = renew(admin, lease)
        packed = admin.get(path, Accept=PROTOBUF)

    sleeper.kill()
    assert sleeper.start().api.get("lease", "read") == lease
    assert admin.get(path, Accept=PROTOBUF) == packed


def test_anything_else_wakes_it(sleeper):
    operator = account(sleeper, "operator")
    lease, path = renew(operator, new_lease(sleeper, "kept")), LEASES.format("default", "kept")
    assert operator.get(path)[0] == 200
    with a_wake(sleeper):
        assert Client(sleeper).get(path)[0] == 403
    with a_wake(sleeper):
        assert operator.get(path, **{"Impersonate-User": "eve"})[0] == 403
    with no_wake(sleeper):
        newer = renew(operator, lease)
    with a_wake(sleeper):
        assert operator.send("PUT", path, renewed(lease))[0] == 409
    with a_wake(sleeper):
        assert renew(operator, newer, holderIdentity="b")["spec"]["holderIdentity"] == "b"


def test_a_credential_that_was_revoked_or_has_expired_gets_no_answer(sleeper):
    new_lease(sleeper, "guarded")
    path = LEASES.format("default", "guarded")
    secret = sleeper.api.create(make.secret("bound", {}))["metadata"]
    bound = {"apiVersion": "v1", "kind": "Secret", "name": "bound", "uid": secret["uid"]}
    rows = [
        (account(sleeper, "operator", boundObjectRef=bound), "secret", "bound", 401),
        (account(sleeper, "deleted"), "serviceaccount", "deleted", 401),
        (account(sleeper, "demoted"), "rolebinding", "demoted", 403),
    ]
    for client, kind, name, refusal in rows:
        time.sleep(SETTLING + 1)
        assert client.get(path)[0] == 200
        with no_wake(sleeper):
            assert client.get(path)[0] == 200
        sleeper.api.delete(kind, name)
        client.get(path)  # which the API server's caches may still allow
        with a_wake(sleeper):
            assert client.get(path)[0] == refusal

    time.sleep(SETTLING + 1)
    sleeper.api.get("lease", "guarded")
    subject = [(NameOID.COMMON_NAME, "brief"), (NameOID.ORGANIZATION_NAME, "system:masters")]
    brief = Client(sleeper, pem=certificate(sleeper, subject, seconds=20))
    assert brief.get(path)[0] == 200
    with a_wake(sleeper):
        assert brief.get(path)[0] == 200
        eventually(lambda: brief.get(path)[0] == 401)


def test_admission_of_leases_keeps_it_awake_and_status_says_so(sleeper):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["leases"]}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]}
    policy = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "leases"
    operator = account(sleeper, "operator")
    lease = renew(operator, new_lease(sleeper, "admitted"))
    sleeper.api.create(make.obj(*policy, spec=spec))
    with a_wake(sleeper):
        lease = renew(operator, lease)

    def is_named():
        nonlocal lease
        lease = renew(operator, lease)
        shown = subprocess.check_output([lab.program(), "status", "--data-dir", sleeper.data_dir])
        wanted = [
            b"PUT /apis/coord",
            b"webhook or policy",
            b"system:serviceaccount:default:operator",
        ]
        return all(words in shown for words in wanted)

    eventually(is_named)
    sleeper.api.delete("validatingadmissionpolicy", "leases")


def test_what_the_audit_policy_logs_is_not_answered_asleep(new_tenant):
    tenant = new_tenant(flags=SLEEPER["flags"])
    admin, lease = Client.admin(tenant), new_lease(tenant, "audited")
    time.sleep(SETTLING + 1)
    lease = renew(admin, lease)
    assert admin.get(LEASES.format("default", "audited"))[0] == 200
    with no_wake(tenant):
        assert admin.get(LEASES.format("default", "audited"))[0] == 200
    writes = tenant.record_writes(agent="")
    with a_wake(tenant):
        renew(admin, lease)
    eventually(lambda: writes.tenant("leases", "audited"))


def test_upstreams_controller_manager_stays_leader_and_goes_on_working(sleeper, tmp_path):
    command = [
        lab.kube_bin(sleeper.version) / "kube-controller-manager",
        f"--kubeconfig={sleeper.kubeconfig}",
        "--controllers=ttl-after-finished-controller,clusterrole-aggregation-controller,ttl-controller",
        "--secure-port=0",
        "--leader-elect-resource-name=test",
    ]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        candidates = [subprocess.Popen(command, stderr=log) for _ in range(2)]
        for each in candidates:
            stack.enter_context(each)
            stack.callback(each.kill)
        system = sleeper.api.within("kube-system")
        first = eventually(lambda: system.find("lease", "test"))["spec"]
        eventually(lambda: "Caches are synced" in (tmp_path / "log").read_text())
        with kept_awake(sleeper):  # until each candidate has had an answer that counts
            time.sleep(SETTLING + 10)
        with no_wake(sleeper):
            before = answers(sleeper, "lease")
            time.sleep(50)  # past a Lease's life and a client's ping
            eventually(lambda: answers(sleeper, "lease") > before + 30)
        last = system.get("lease", "test")["spec"]
        assert last == first | {"renewTime": last["renewTime"]}
        assert all(each.poll() is None for each in candidates)
    assert "too old resource version" not in (tmp_path / "log").read_text()


def play(tenant, namespace, seed, disturb):
    """Each client's events, as (type, name, number of the write), after the seed's writes."""
    choice, admin = random.Random(seed), Client.admin(tenant)
    api = tenant.api.within(namespace)
    api.new_namespace(namespace)
    api.wait("configmap", "kube-root-ca.crt")
    # Its ServiceAccount is a change of rights. The gate knows how far a client without bookmarks
    # has come only from an answer that counts.
    time.sleep(SETTLING + 1)
    maps, widgets = api.path("configmaps"), WIDGETS.format(namespace)
    clients = [
        Reflector(admin, maps),
        Reflector(admin, maps, seconds=3, protobuf=True),
        Reflector(admin, maps, "labelSelector=side%3Dleft", seconds=7, bookmarks=False),
        Reflector(admin, maps, "labelSelector=side%3Dright", protobuf=True),
        Reflector(admin, widgets, seconds=3),
    ]
    present, versions, last = set(), {}, {}

    def write(number):
        kind, name = choice.choice(["ConfigMap", "ConfigMap", "Widget"]), choice.choice("abc")
        wanted = make.obj("v1" if kind == "ConfigMap" else "example.com/v1", kind, name)
        wanted["metadata"]["labels"] = {"side": choice.choice(["left", "right"]), "n": str(number)}
        if choice.random() < 0.25 and (kind, name) in present:
            present.remove((kind, name))
            api.delete(kind, name)
            version = None
        else:
            present.add((kind, name))
            version = api.apply(wanted)["metadata"]["resourceVersion"]
        versions[version] = number
        last[kind] = last.get(kind, 0) + 1

    def catch_up():
        eventually_equal(lambda: len(clients[0].events), last.get("ConfigMap", 0))
        eventually_equal(lambda: len(clients[4].events), last.get("Widget", 0))

    with contextlib.ExitStack() as stack:
        for each in clients:
            stack.enter_context(each)
        for step in range(6):
            for number in range(choice.randrange(1, 8)):
                write(10 * step + number)
            catch_up()
            disturb(step)
        # One more event for each, behind which none can be missing.
        for side in ("left", "right"):
            api.create(make.configmap("z" + side, {}, labels={"side": side}))
        api.create(make.obj("example.com/v1", "Widget", "zright"))
        for each, name in zip(
            clients, ["zright", "zright", "zleft", "zright", "zright"], strict=True
        ):
            eventually(
                lambda each=each, name=name: each.events[-1:]
                and (each.events[-1][1] == name or each.events[-1][0] == "ERROR")
            )
    return [
        [(kind, name, versions.get(version, -1)) for kind, name, version in each.events]
        for each in clients
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_clients_get_the_same_events_with_sleep_and_kills_as_without(sleeper, seed):
    choice = random.Random(seed)

    def disturb(step):
        sleeper.fall_asleep()
        time.sleep(choice.choice([0, 0, 4]))
        if step in (1, 4):
            sleeper.api.get("namespace", "default")
            time.sleep(choice.random() / 2)
            for child in sleeper.children():
                os.kill(child, signal.SIGKILL)
            eventually(lambda: sleeper.api.get("namespace", "default"))

    with kept_awake(sleeper):
        eventually(lambda: "it watches Leases" in reasons(sleeper))
        before = wakes(sleeper)
        calm = play(sleeper, f"calm-{seed}", seed, lambda step: None)
        assert wakes(sleeper) == before
    assert play(sleeper, f"rough-{seed}", seed, disturb) == calm
    assert wakes(sleeper) >= before + 6 and all(calm) and "ERROR" not in str(calm)
