"""What a pod sees of itself, and how it lives and ends."""

import base64
import json

from harness import condition, dig, eventually, eventually_equal, is_ready, make
from harness.api import unique_name
from parity.case import case


def output(ns, name, script, **fields):
    """Runs a pod to its end, and returns what it printed."""
    ns.create(make.pod(name, script, restartPolicy="Never", **fields))
    ns.wait_phase(name, "Succeeded")
    return ns.logs(name)


def mounting(volume, **main):
    mounts = [{"name": "v", "mountPath": "/v"}]
    return {"volumes": [{"name": "v", **volume}], "main": {"volumeMounts": mounts, **main}}


def from_field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def claims(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


@case()
def names_that_join_alike_stay_apart(ns):
    stem = unique_name("c")
    pods = [(ns.new_namespace(f"b-{stem}"), "a"), (ns.new_namespace(stem), "a-b")]
    pods += [(ns.new_namespace(f"y-x-{stem}"), "p"), (pods[1][0], "p-x-y")]
    try:
        for view, name in pods:
            view.create(make.pod(name))
        addresses = {dig(view.wait_ready(name), "status.podIP") for view, name in pods}
        assert len(addresses) == len(pods)
    finally:
        for view, _ in pods:
            view.drop_namespace()


@case()
def a_job_with_a_dot_in_its_name_completes(ns):
    ns.create(make.job("db.migrate"))
    job = ns.wait("job", "db.migrate", lambda job: condition(job, "Complete"))
    assert job["status"]["succeeded"] == 1


@case()
def a_long_name_gives_a_cut_hostname(ns):
    name = "a" * 62 + "-" + "b" * 130  # a kubelet cannot make the log folder of a much longer one
    assert output(ns, name, "hostname") == "a" * 62 + "\n"


@case()
def a_chosen_hostname_is_used(ns):
    assert output(ns, "p", "hostname", hostname="chosen") == "chosen\n"


@case()
def a_subdomain_gives_the_full_name(ns):
    printed = output(ns, "p", "hostname; hostname -f", hostname="h", subdomain="sub")
    assert printed.split() == ["h", f"h.sub.{ns.namespace}.svc.cluster.local"]
    assert not dig(ns.get("pod", "p"), "status.initContainerStatuses")


@case()
def host_aliases_reach_etc_hosts(ns):
    aliases = [{"ip": "192.0.2.7", "hostnames": ["old.example"]}]
    printed = output(ns, "p", "grep example /etc/hosts", hostAliases=aliases, subdomain="sub")
    assert printed.split() == ["192.0.2.7", "old.example"]


@case()
def the_downward_api_gives_the_pods_own_identity(ns):
    paths = ["metadata.name", "metadata.namespace", "metadata.uid", "spec.serviceAccountName"]
    paths += ["metadata.labels['a.io/b']", "metadata.annotations['note']", "spec.nodeName"]
    paths += ["status.podIP", "metadata.labels['absent']"]
    ns.create(make.obj("v1", "ServiceAccount", "robot"))
    printed = output(
        ns,
        "p.q",
        "".join(f'echo "$V{i}";' for i in range(len(paths))),
        main={"env": [from_field(f"V{i}", path) for i, path in enumerate(paths)]},
        labels={"a.io/b": "c"},
        annotations={"note": "two words"},
        serviceAccountName="robot",
    )
    pod = ns.get("pod", "p.q")
    assert printed.splitlines() == [
        *["p.q", ns.namespace, pod["metadata"]["uid"], "robot", "c", "two words"],
        *[pod["spec"]["nodeName"], pod["status"]["podIP"], ""],
    ]


@case()
def the_downward_api_gives_exactly_the_pods_labels_and_follows_them(ns):
    items = [
        {"path": p, "fieldRef": {"fieldPath": "metadata." + p}} for p in ("labels", "annotations")
    ]
    volume = mounting({"downwardAPI": {"items": items}})
    notes = {"note": 'say "hi"\n\\é'}
    ns.create(make.pod("p", labels={"z": "1", "a.io/b": "2"}, annotations=notes, **volume))
    ns.wait_ready("p")
    assert ns.sh("p", "cat /v/labels") == 'a.io/b="2"\nz="1"'
    assert ns.sh("p", "grep ^note /v/annotations") == 'note="say \\"hi\\"\\n\\\\é"\n'
    ns.patch("pod", "p", {"metadata": {"labels": {"z": None, "new": "3"}}})
    eventually_equal(lambda: ns.sh("p", "cat /v/labels"), 'a.io/b="2"\nnew="3"')


@case()
def resource_limits_show_in_the_downward_api(ns):
    source = {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}
    main = {
        "resources": {"limits": {"memory": "64Mi"}},
        "env": [{"name": "M", "valueFrom": source}],
    }
    assert output(ns, "p", "echo $M", main=main) == "64\n"
    return dig(ns.get("pod", "p"), "status.qosClass")


@case()
def a_projected_token_has_its_audience_and_lifetime(ns):
    source = {"serviceAccountToken": {"audience": "vault", "expirationSeconds": 600, "path": "t"}}
    ns.create(make.pod("p", **mounting({"projected": {"sources": [source]}})))
    pod = ns.wait_ready("p")
    token = ns.sh("p", "cat /v/t")
    said = claims(token)
    assert (said["aud"], said["exp"] - said["iat"]) == (["vault"], 600)
    assert said["kubernetes.io"]["pod"] == {"name": "p", "uid": pod["metadata"]["uid"]}

    def accepted():
        spec = {"token": token, "audiences": ["vault"]}
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec}
        return dig(ns.create(review), "status.user.username", "nobody")

    assert accepted() == f"system:serviceaccount:{ns.namespace}:default"
    ns.delete("pod", "p")
    eventually_equal(accepted, "nobody")


@case()
def the_default_mount_holds_the_clusters_own_ca_and_namespace(ns):
    folder = "/var/run/secrets/kubernetes.io/serviceaccount"
    printed = output(ns, "p", f"cat {folder}/namespace {folder}/ca.crt")
    assert printed == ns.namespace + ns.get("configmap", "kube-root-ca.crt")["data"]["ca.crt"]


@case()
def a_pod_that_declines_a_token_has_none(ns):
    script = "ls /var/run/secrets 2>/dev/null; echo end"
    assert output(ns, "p", script, automountServiceAccountToken=False) == "end\n"


@case()
def a_readiness_gate_decides_readiness(ns):
    ns.create(make.pod("p", readinessGates=[{"conditionType": "example.com/open"}]))
    pod = ns.wait(
        "pod", "p", lambda pod: dig(condition(pod, "ContainersReady"), "status") == "True"
    )
    assert not is_ready(pod)
    for status in ("True", "False"):
        gate = {"status": {"conditions": [{"type": "example.com/open", "status": status}]}}
        ns.patch("pod", "p", gate, sub="status", how="strategic")
        pod = ns.wait("pod", "p", lambda pod, want=status: is_ready(pod) == (want == "True"))
    return condition(pod, "Ready")["reason"]


@case()
def env_beats_env_from_and_the_last_source_wins(ns):
    ns.create(make.configmap("c", {"A": "map", "B": "map", "C": "map"}))
    ns.create(make.secret("s", {"B": "secret", "C": "secret"}))
    main = {
        "envFrom": [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}}],
        "env": [{"name": "C", "value": "own-$(A)"}],
    }
    assert output(ns, "p", "echo $A $B $C", main=main) == "map secret own-map\n"


@case()
def a_pod_waits_for_a_config_map_that_comes_later(ns):
    main = {"envFrom": [{"configMapRef": {"name": "late"}}]}
    ns.create(make.pod("p", "echo $A", main=main, restartPolicy="Never"))

    def message():
        statuses = dig(ns.get("pod", "p"), "status.containerStatuses", [{}])
        return dig(statuses[0], "state.waiting.message")

    eventually_equal(message, 'configmap "late" not found')
    ns.create(make.configmap("late", {"A": "here"}))
    ns.wait_phase("p", "Succeeded")
    assert ns.logs("p") == "here\n"


@case()
def an_optional_secret_may_be_missing(ns):
    volume = mounting({"secret": {"secretName": "none", "optional": True}})
    assert output(ns, "p", "ls /v; echo end", **volume) == "end\n"


@case()
def binary_data_and_file_modes_arrive(ns):
    ns.create(make.configmap("c", {"t": "\u0000é"}, binaryData={"b": "AP8="}))
    volume = mounting({"configMap": {"name": "c", "defaultMode": 0o440}})
    printed = output(ns, "p", "cat /v/b /v/t | xxd -p; stat -Lc %a /v/b", **volume)
    assert printed.split() == ["00ff00c3a9", "440"]


@case()
def init_containers_and_sidecars_report_in_order(ns):
    before = [make.container("true", "first"), make.container(name="side", restartPolicy="Always")]
    ns.create(make.pod("p", initContainers=before))
    pod = ns.wait_ready("p")
    states = [(s["name"], *s["state"]) for s in pod["status"]["initContainerStatuses"]]
    assert states == [("first", "terminated"), ("side", "running")]
    return [(c["type"], c["status"]) for c in pod["status"]["conditions"]]


@case()
def a_failure_shows_its_exit_code_and_message(ns):
    ns.create(make.pod("p", "echo why >/dev/termination-log; exit 7", restartPolicy="Never"))
    ended = ns.wait_phase("p", "Failed")["status"]["containerStatuses"][0]["state"]["terminated"]
    assert (ended["exitCode"], ended["reason"], ended["message"]) == (7, "Error", "why\n")


@case()
def a_deadline_set_later_ends_the_pod(ns):
    ns.create(make.pod("p"))
    ns.wait_ready("p")
    ns.patch("pod", "p", {"spec": {"activeDeadlineSeconds": 1}})
    assert ns.wait_phase("p", "Failed")["status"]["reason"] == "DeadlineExceeded"


@case()
def a_gated_pod_narrows_its_placement_and_then_schedules(ns):
    ns.create(make.pod("p", schedulingGates=make.GATED))
    ns.patch("pod", "p", {"spec": {"nodeSelector": {"no": "such"}, "schedulingGates": []}})
    ns.wait("pod", "p", lambda p: dig(condition(p, "PodScheduled"), "reason") == "Unschedulable")
    assert eventually(lambda: ns.events("p", "FailedScheduling"))[0]["type"] == "Warning"


@case()
def a_finalizer_holds_the_pod_but_not_its_containers(ns):
    pod = make.pod("p")
    pod["metadata"]["finalizers"] = ["example.com/hold"]
    ns.create(pod)
    ns.wait_ready("p")
    ns.delete("pod", "p")
    pod = ns.wait("pod", "p", lambda p: p["metadata"]["deletionGracePeriodSeconds"] == 0)
    ns.patch("pod", "p", {"metadata": {"finalizers": None}})
    ns.wait_gone("pod", "p")
    assert pod["status"]["phase"] == "Succeeded"


@case()
def a_namesake_is_a_new_pod(ns):
    ns.create(make.pod("p", "echo old; sleep 999"))
    ns.wait_ready("p")
    ns.delete("pod", "p", grace=0)
    assert output(ns, "p", "echo new") == "new\n"


@case()
def anti_affinity_sees_only_its_own_namespace(ns):
    term = {
        "labelSelector": {"matchLabels": {"one": "only"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    other = ns.new_namespace()
    try:
        for view in (ns, other):
            view.create(make.pod("a", labels={"one": "only"}, affinity=apart))
            view.wait_ready("a")
        ns.create(make.pod("b", labels={"one": "only"}))
        ns.wait(
            "pod", "b", lambda p: dig(condition(p, "PodScheduled"), "reason") == "Unschedulable"
        )
    finally:
        other.drop_namespace()


@case()
def events_name_the_pod_and_its_container(ns):
    uid = ns.create(make.pod("p"))["metadata"]["uid"]
    about = eventually(lambda: ns.events("p", "Started"))[0]["involvedObject"]
    assert (about["uid"], about["fieldPath"]) == (uid, "spec.containers{main}")
    scheduled = eventually(lambda: ns.events("p", "Scheduled"))[0]
    assert scheduled["message"] == f"Successfully assigned {ns.namespace}/p to node-1"


@case()
def a_priority_class_of_ones_own_is_accepted(ns):
    name = ns.namespace + "-high"
    ns.create(make.obj("scheduling.k8s.io/v1", "PriorityClass", name, value=5))
    try:
        eventually(lambda: ns.create(make.pod("p", priorityClassName=name)))
        assert ns.wait_ready("p")["spec"]["priority"] == 5
    finally:
        ns.delete("priorityclass", name)
