"""ConfigMaps and Secrets are on the host exactly while pods use them."""

import base64

import pytest

from harness import consistently, dig, eventually, eventually_equal, make

KINDS = {"configmap": make.configmap, "secret": make.secret}
each_kind = pytest.mark.parametrize("kind", KINDS)


def user_of(kind, name, source="app", **spec):
    reference = {"configMapRef" if kind == "configmap" else "secretRef": {"name": source}}
    return make.pod(name, main={"envFrom": [reference]}, **spec)


def host_value(tenant, ns, kind):
    value = dig(tenant.host_object(kind, ns.namespace, "app"), "data.k")
    return base64.b64decode(value).decode() if value and kind == "secret" else value


@pytest.mark.ci
def test_a_container_sees_them_in_every_form(tenant, ns):
    ns.create(make.configmap("app", {"A": "plain"}, binaryData={"bin": "AP8K"}))
    ns.create(make.secret("app", {"B": "hidden"}))
    ns.create(make.secret("unused", {"k": "v"}))
    main = {
        "env": [
            {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "A"}}},
            {"name": "D", "valueFrom": {"secretKeyRef": {"name": "app", "key": "B"}}},
        ],
        "envFrom": [
            {"configMapRef": {"name": "app"}},
            {"secretRef": {"name": "app"}},
            {"secretRef": {"name": "absent", "optional": True}},
        ],
        "volumeMounts": [{"name": name, "mountPath": "/" + name} for name in "csp"],
    }
    both = [{"configMap": {"name": "app"}}, {"secret": {"name": "app"}}]
    volumes = [
        {"name": "c", "configMap": {"name": "app"}},
        {"name": "s", "secret": {"secretName": "app"}},
        {"name": "p", "projected": {"sources": both}},
    ]
    ns.create(make.pod("a", main=main, volumes=volumes))
    ns.wait_ready("a")
    script = "echo $A $B $C $D $(cat /c/A) $(cat /s/B) $(cat /p/A) $(cat /p/B) $(xxd -p /c/bin)"
    seen = tenant.host.sh(tenant.host_name(ns.namespace, "a"), script)
    assert seen.split() == ["plain", "hidden"] * 4 + ["00ff0a"]
    assert not tenant.host_object("secret", ns.namespace, "unused")


@pytest.mark.ci
@each_kind
def test_a_copy_follows_its_source_and_goes_with_its_last_user(tenant, ns, kind):
    ns.create(KINDS[kind]("app", {"k": "one", "extra": "x"}))
    for name in "ab":
        ns.create(user_of(kind, name, schedulingGates=make.GATED))
    eventually_equal(lambda: host_value(tenant, ns, kind), "one")
    ns.replace(KINDS[kind]("app", {"k": "two"}))
    eventually_equal(lambda: host_value(tenant, ns, kind), "two")
    assert list(tenant.host_object(kind, ns.namespace, "app")["data"]) == ["k"]

    ns.delete("pod", "a")
    eventually(lambda: not tenant.host_pod(ns.namespace, "a"))
    consistently(lambda: host_value(tenant, ns, kind) == "two", 1)
    ns.delete("pod", "b")
    eventually_equal(lambda: tenant.host_objects("configmaps", ns.namespace), [])
    eventually_equal(lambda: tenant.host_objects("secrets", ns.namespace), [])


@each_kind
def test_an_immutable_one_made_anew_replaces_its_copy(tenant, ns, kind):
    ns.create(KINDS[kind]("app", {"k": "one"}, immutable=True))
    ns.create(user_of(kind, "a", schedulingGates=make.GATED))
    eventually_equal(lambda: host_value(tenant, ns, kind), "one")
    ns.delete(kind, "app")
    ns.create(KINDS[kind]("app", {"k": "two"}, immutable=True))
    eventually_equal(lambda: host_value(tenant, ns, kind), "two")
    tenant.assert_quiet(2)


@each_kind
def test_a_copy_is_repaired_and_goes_with_its_source(tenant, ns, kind):
    ns.create(KINDS[kind]("app", {"k": "one"}))
    ns.create(user_of(kind, "a", schedulingGates=make.GATED))
    name = tenant.host_name(ns.namespace, "app", kind)
    tenant.host.patch(kind, name, {"data": {"k": "YmFk"}})
    eventually_equal(lambda: host_value(tenant, ns, kind), "one")
    tenant.host.delete(kind, name)
    eventually_equal(lambda: host_value(tenant, ns, kind), "one")
    ns.delete(kind, "app")
    tenant.host.wait_gone(kind, name)


def test_a_pod_made_before_its_configmap_says_so_and_then_starts(ns):
    ns.create(user_of("configmap", "a"))
    message = "status.containerStatuses.0.state.waiting.message"
    eventually_equal(lambda: dig(ns.get("pod", "a"), message), 'configmap "app" not found')
    ns.create(make.configmap("app", {"k": "v"}))
    ns.wait_ready("a")


def test_host_objects_of_the_same_name_are_neither_used_nor_touched(tenant, ns, on_host):
    theirs = on_host(make.secret("app", {"k": "the host's"}))
    ns.create(make.secret("app", {"k": "ours"}))
    ns.create(user_of("secret", "a"))
    ns.wait_ready("a")
    assert tenant.host.sh(tenant.host_name(ns.namespace, "a"), "echo $k") == "ours\n"
    ns.delete("pod", "a")
    eventually(lambda: not tenant.host_object("secret", ns.namespace, "app"))
    assert tenant.host.get("secret", "app") == theirs
