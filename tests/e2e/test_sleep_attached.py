"""A tenant sleeps while clients watch it and renew Leases, and answers only what was allowed."""

import base64
import contextlib
import json
import os
import random
import signal
import subprocess
import time

import pytest
import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.x509 import NameOID

from harness import consistently, eventually, eventually_equal, lab, make, mocks
from harness.gate import (
    LEASES,
    PROTOBUF,
    SLEEPER,
    Client,
    Reflector,
    answers,
    certificate,
    direct_port,
    fields,
    kept_awake,
    renew,
    renewed,
    wakes,
)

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


def test_a_leader_does_not_wait_for_an_api_server_that_has_just_started(sleeper):
    admin = Client.admin(sleeper)
    lease = renew(admin, new_lease(sleeper, "hurried"))
    sleeper.fall_asleep()
    with kept_awake(sleeper):
        (child,) = sleeper.children()
        os.kill(child, signal.SIGSTOP)
        try:
            lease = renew(admin, lease)
        finally:
            os.kill(child, signal.SIGCONT)
        direct = Client.admin(sleeper, port=direct_port(sleeper))
        assert json.loads(direct.get(LEASES.format("default", "hurried"))[1]) == lease


def test_a_watch_of_leases_gets_what_the_api_server_would_send(sleeper):
    admin, lease = Client.admin(sleeper), new_lease(sleeper, "watched")
    lease, path = renew(admin, lease), LEASES.format("default", "watched")
    query = f"watch=1&resourceVersion={lease['metadata']['resourceVersion']}&labelSelector=a"
    target = f"{path.removesuffix('/watched')}?{query}&fieldSelector=metadata.name%3Dwatched"
    forms = [
        media + form
        for media in ("application/json", PROTOBUF)
        for form in ("", ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
    ]

    def read(stream, form):
        if PROTOBUF not in form:
            event = json.loads(stream.readline())
            return event["type"], event["object"]
        event = fields(stream.read(int.from_bytes(stream.read(4), "big")))
        return event[1].decode(), fields(event[2])[1]

    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(contextlib.closing(admin.dial())) for _ in forms]
        for link, form in zip(links, forms, strict=True):
            link.request("GET", target, headers={"Accept": form})
        streams = [link.getresponse() for link in links]
        with no_wake(sleeper):
            renew(admin, lease)
            told = list(map(read, streams, forms))
        stack.enter_context(kept_awake(sleeper))
        direct = Client.admin(sleeper, port=direct_port(sleeper))
        for event, form in zip(told, forms, strict=True):
            body = direct.get(path, Accept=form)[1]
            assert event == ("MODIFIED", body if PROTOBUF in form else json.loads(body))
        sleeper.api.delete("lease", "watched")
        assert {event[0] for event in map(read, streams, forms)} == {"DELETED"}


def test_it_stays_awake_until_a_leader_has_used_its_pods_renewed_token(sleeper):
    sleeper.api.create(make.pod("elected", serviceAccountName="operator"))
    sleeper.api.wait_ready("elected")
    name = sleeper.host_name("default", "elected", "secrets")

    def token():
        return base64.b64decode(sleeper.host.get("secret", name)["data"]["token-0"]).decode()

    old, lease = token(), new_lease(sleeper, "elected")

    def lead(token, until):
        nonlocal lease
        lease = renew(Client(sleeper, token=token), lease)
        return until()

    def is_asleep():
        return sleeper.status()["state"] == "asleep"

    eventually(lambda: lead(old, is_asleep))
    due = {"metadata": {"annotations": {"sublet.dev/renew-at": "2001-01-01T00:00:00Z"}}}
    sleeper.host.patch("secret", name, due)
    waiting = {"it has not used its pod's renewed token yet"}
    eventually(lambda: lead(old, lambda: reasons(sleeper) == waiting))
    consistently(lambda: not lead(old, is_asleep), seconds=SETTLING + 5)

    new, before = token(), wakes(sleeper, "client")
    eventually(lambda: lead(new, is_asleep))
    lead(new, is_asleep)
    assert new != old and wakes(sleeper, "client") == before
    sleeper.api.delete("pod", "elected")
    sleeper.api.wait_gone("pod", "elected")
    time.sleep(SETTLING + 1)


def test_anything_else_wakes_it(sleeper):
    operator = account(sleeper, "operator")
    lease, path = renew(operator, new_lease(sleeper, "kept")), LEASES.format("default", "kept")
    assert operator.get(path)[0] == 200
    twin = account(sleeper, "operator")
    with a_wake(sleeper):
        assert twin.get(path)[0] == 200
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


def brief_token(tenant, name, seconds):
    """Signed here, since the API server issues none for less than ten minutes."""

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    head, claims, _ = tenant.api.token(name).encode().split(b".")
    claims = json.loads(base64.urlsafe_b64decode(claims + b"=="))
    signed = head + b"." + encode(json.dumps(claims | {"exp": claims["iat"] + seconds}).encode())
    pem = (tenant.data_dir / "pki/service-account.key").read_bytes()
    signature = serialization.load_pem_private_key(pem, None).sign(
        signed, ec.ECDSA(hashes.SHA256())
    )
    pair = b"".join(part.to_bytes(32, "big") for part in utils.decode_dss_signature(signature))
    return (signed + b"." + encode(pair)).decode()


def test_a_token_that_has_expired_is_left_to_the_api_server(sleeper):
    new_lease(sleeper, "brief")
    path, end = LEASES.format("default", "brief"), time.time() + 30
    client = Client(sleeper, token=brief_token(sleeper, "operator", 30))
    assert client.get(path)[0] == 200
    with no_wake(sleeper):
        assert client.get(path)[0] == 200
    time.sleep(max(0, end + 2 - time.time()))
    with a_wake(sleeper):
        client.get(path)  # which it allows for a minute more


def test_with_an_outside_authorizer_nothing_is_answered_asleep(new_tenant, tmp_path):
    verdict = {"allowed": True}

    def authorize(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        body = json.dumps(review | {"status": verdict}).encode()
        return 200, {"Content-Type": "application/json"}, body

    with mocks.serving(authorize) as port:
        config = {
            "clusters": [{"name": "a", "cluster": {"server": f"http://{lab.NODE_IP}:{port}"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        }
        (tmp_path / "webhook").write_text(yaml.safe_dump(config))
        flags = ["mode=Webhook", "webhook-version=v1", f"webhook-config-file={tmp_path}/webhook"]
        extra = [*SLEEPER["apiserver_args"], *(f"--authorization-{flag}" for flag in flags)]
        reach = {"isolation": {"egress": {"urls": [f"{lab.NODE_IP}/32"]}}}
        tenant = new_tenant(config=reach, flags=SLEEPER["flags"], apiserver_args=extra)
        new_lease(tenant, "outside")
        ann = Client(tenant, pem=certificate(tenant, [(NameOID.COMMON_NAME, "ann")]))
        time.sleep(SETTLING + 1)
        status, body = ann.get(LEASES.format("default", "outside"))
        assert status == 200, body
        verdict["allowed"] = False
        with a_wake(tenant):
            assert ann.get(LEASES.format("default", "outside"))[0] == 403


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
    lease = api.create(
        make.obj("coordination.k8s.io/v1", "Lease", "a", spec={"holderIdentity": "a"})
    )
    maps, widgets = api.path("configmaps"), WIDGETS.format(namespace)
    clients = [
        Reflector(admin, maps),
        Reflector(admin, maps, seconds=3, protobuf=True),
        Reflector(admin, maps, "labelSelector=side%3Dleft", seconds=7, bookmarks=False),
        Reflector(admin, maps, "labelSelector=side%3Dright", protobuf=True),
        Reflector(admin, widgets, seconds=3),
        Reflector(admin, api.path("leases"), bookmarks=False),
        Reflector(admin, api.path("leases"), seconds=2, protobuf=True),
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

    def lead():
        nonlocal lease
        for _ in range(choice.randrange(1, 4)):
            lease = renew(admin, lease)
            last["Lease"] = last.get("Lease", 0) + 1
            versions[lease["metadata"]["resourceVersion"]] = last["Lease"]

    def catch_up():
        eventually_equal(lambda: len(clients[0].events), last.get("ConfigMap", 0))
        eventually_equal(lambda: len(clients[4].events), last.get("Widget", 0))

    with contextlib.ExitStack() as stack:
        for each in clients:
            stack.enter_context(each)
        for step in range(6):
            for number in range(choice.randrange(1, 8)):
                write(10 * step + number)
            lead()
            catch_up()
            disturb(step, lead)
        # One more event for each, behind which none can be missing.
        for side in ("left", "right"):
            api.create(make.configmap("z" + side, {}, labels={"side": side}))
        api.create(make.obj("example.com/v1", "Widget", "zright"))
        api.create(make.obj("coordination.k8s.io/v1", "Lease", "zright"))
        for each in clients:
            name = "zleft" if each is clients[2] else "zright"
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

    kills = choice.sample(range(6), choice.randint(2, 4))

    def disturb(step, lead):
        sleeper.fall_asleep()
        lead()
        time.sleep(choice.choice([0, 0, 4]))
        if step in kills:
            sleeper.api.get("namespace", "default")
            time.sleep(choice.random() / 2)
            for child in sleeper.children():
                os.kill(child, signal.SIGKILL)
            eventually(lambda: sleeper.api.get("namespace", "default"))

    with kept_awake(sleeper):
        eventually(lambda: any("it watches Leases" in why for why in reasons(sleeper)))
        before = wakes(sleeper)
        calm = play(sleeper, f"calm-{seed}", seed, lambda step, lead: lead())
        assert wakes(sleeper) == before
    assert play(sleeper, f"rough-{seed}", seed, disturb) == calm
    assert wakes(sleeper) >= before + 6 and all(calm) and "ERROR" not in str(calm)
