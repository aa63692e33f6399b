"""The charts, as far as no cluster is needed."""

import subprocess

import pytest
import yaml

from harness import dig, fleet, lab

pytestmark = pytest.mark.ci


@pytest.mark.parametrize("chart", ["tenant", "manager"])
def test_a_chart_is_sound_and_renders_the_same_each_time(chart):
    fleet.helm("lint", "--strict", f"charts/{chart}")
    values = {"pod": {"annotations": {key: key for key in "hgfedcba"}}}
    texts = {fleet.helm("template", "x", f"charts/{chart}", values=values).stdout for _ in "123"}
    assert len(texts) == 1

    described = yaml.safe_load((lab.ROOT / "charts" / chart / "Chart.yaml").read_text())
    version = subprocess.check_output([lab.program(), "version"], text=True).split()[1]
    assert described["version"] == described["appVersion"] == version


@pytest.mark.parametrize(
    ("chart", "values", "said"),
    [
        ("tenant", {"kubeVersion": "1.22"}, "not supported; use 1.30"),
        ("tenant", {"kubeVersion": ""}, "set kubeVersion: to the version that the tenant runs"),
        ("tenant", {"kubeVersion": 1.3}, "kubeVersion"),
        ("tenant", {"name": "Blue.1"}, "lower-case letters"),
        ("tenant", {"storage": {"class": "fast"}}, "class"),
        ("tenant", {"deletionPolicy": "Keep"}, "Retain"),
        ("tenant", {"expose": {"service": {"nodePort": 30443}}}, "needs the type NodePort"),
        ("tenant", {"expose": {"tlsRoute": {"host": "a.test"}}}, "needs expose.tlsRoute.gateway"),
        ("tenant", {"replicas": 3}, "need etcd.servers"),
        ("manager", {"defaults": {"storag": {}}}, "storag"),
        ("manager", {"allow": "image"}, "allow"),
    ],
)
def test_bad_values_are_refused(chart, values, said):
    done = fleet.helm("template", "x", f"charts/{chart}", values=values, check=False)
    assert done.returncode != 0 and said in done.stderr


@pytest.mark.parametrize("replicas", [1, 3])
def test_the_chart_and_create_agree_on_a_tenant_on_etcd(replicas):
    etcd = {"servers": ["https://a:2379", "https://b:2379"], "secretName": "c", "prefix": "/t/x"}
    values = {"replicas": replicas, "etcd": etcd}
    command = [lab.program(), "create", "x", "-n", "y", "-f", "-", "--dry-run", "-o", "json"]
    made = yaml.safe_load(subprocess.check_output(command, input=yaml.safe_dump(values), text=True))

    def by_name(objects):
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}

    rendered = by_name(fleet.render("tenant", "x", "y", values | {"keepClaim": False}))
    assert rendered == by_name(made["items"])
    assert rendered["StatefulSet", "sublet"]["spec"]["replicas"] == replicas
    assert (("PersistentVolumeClaim", "sublet") in rendered) == (replicas == 1)


def test_the_chart_and_create_agree_on_rights_in_other_namespaces():
    route = {"host": "a.test", "gateway": "gw/public", "sectionName": "tls"}
    values = {"expose": {"tlsRoute": route}, "config": {"isolation": {"gateways": ["gw/web"]}}}
    values["config"]["backup"] = {"url": "s3://backups", "secret": "vault/bucket"}
    command = [lab.program(), "create", "x", "-n", "y", "-f", "-", "--dry-run", "-o", "json"]
    made = yaml.safe_load(subprocess.check_output(command, input=yaml.safe_dump(values), text=True))

    def in_order(objects):
        return sorted(objects, key=lambda obj: (obj["kind"], obj["metadata"]["name"]))

    assert in_order(fleet.render("tenant", "x", "y", values)) == in_order(made["items"])
    assert "TLSRoute" in [obj["kind"] for obj in made["items"]]
    assert "sublet:y:backup" in [obj["metadata"]["name"] for obj in made["items"]]


def test_the_cluster_role_only_reads_and_can_be_left_out():
    def cluster_wide(values):
        objects = fleet.render("tenant", "x", "y", values)
        return [obj for obj in objects if "namespace" not in obj["metadata"]]

    role, binding = sorted(cluster_wide({}), key=lambda obj: obj["kind"])
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}
    resources = {name for rule in role["rules"] for name in rule["resources"]}
    assert {name for name in resources if "/" in name} == {"nodes/metrics", "nodes/stats"}
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "sublet", "namespace": "y"}]
    assert cluster_wide({"clusterRole": {"enabled": False}}) == []


def pod_template(chart, values, *flags):
    text = fleet.helm("template", "x", f"charts/{chart}", *flags, values=values).stdout
    kinds = ("StatefulSet", "Deployment")
    (found,) = [obj for obj in yaml.safe_load_all(text) if obj and obj["kind"] in kinds]
    return found["spec"]["template"]


@pytest.mark.parametrize("chart", ["tenant", "manager"])
def test_openshift_chooses_the_user_unless_one_is_given(chart):
    def user(values, *flags):
        return pod_template(chart, values, *flags)["spec"]["securityContext"].get("runAsUser")

    openshift = "--api-versions=security.openshift.io/v1"
    assert user({}) == 65532 and user({"pod": {"user": 0}}) is None
    assert user({}, openshift) is None and user({"pod": {"user": 65532}}, openshift) == 65532
    assert user({"pod": {"user": 1000680000}}) == 1000680000


@pytest.mark.parametrize("chart", ["tenant", "manager"])
def test_a_pod_keeps_to_nodes_that_can_run_its_image(chart):
    spec = pod_template(chart, {})["spec"]
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert "'values': ['amd64', 'arm64']" in str(spec["affinity"]["nodeAffinity"])
    chosen = {"kubernetes.io/arch": "s390x"}
    spec = pod_template(chart, {"pod": {"nodeSelector": chosen}})["spec"]
    assert spec["nodeSelector"] == chosen | {"kubernetes.io/os": "linux"} and "affinity" not in spec


def test_a_tenants_pod_stays_out_of_meshes_and_pins_no_node():
    template = pod_template("tenant", {})
    labels, annotations = (template["metadata"][key] for key in ("labels", "annotations"))
    assert labels["sidecar.istio.io/inject"] == "false"
    assert annotations["linkerd.io/inject"] == "disabled"
    waived = annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"]
    local = [volume["name"] for volume in template["spec"]["volumes"] if "emptyDir" in volume]
    assert waived.split(",") == local
    asked = pod_template("tenant", {"pod": {"labels": {"sidecar.istio.io/inject": "true"}}})
    assert asked["metadata"]["labels"]["sidecar.istio.io/inject"] == "true"


@pytest.mark.parametrize(
    ("named", "exact"), [("1.35", "1.35.6"), ("v1.38.1", "1.38.1"), ("1.100", "1.100.0")]
)
def test_the_chart_and_create_choose_the_same_patch(named, exact):
    command = [lab.program(), "create", "x", "--dry-run", f"--kube-version={named}"]
    made = subprocess.run(command, capture_output=True, text=True, check=True)
    rendered = fleet.helm("template", "x", "charts/tenant", values={"kubeVersion": named})
    for text in made.stdout, rendered.stdout:
        assert f"kube-apiserver:v{exact}" in text


def test_one_value_points_the_manager_and_its_tenants_at_a_registry():
    objects = fleet.render("manager", "x", "y", {"registry": "m.example", "image": "a.b/sublet:1"})
    by_kind = {obj["kind"]: obj for obj in objects if obj["metadata"]["name"] == "sublet-manager"}
    container = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"][0]
    assert container["image"] == "m.example/sublet:1"
    defaults = yaml.safe_load(by_kind["ConfigMap"]["data"]["defaults.yaml"])
    del defaults["pod"]
    assert defaults == {"image": "a.b/sublet:1", "registry": "m.example"}


@pytest.mark.parametrize("chosen", [None, "", "high"])
def test_the_managers_tenants_get_a_priority_unless_the_defaults_choose(chosen):
    values = {} if chosen is None else {"defaults": {"pod": {"priorityClassName": chosen}}}
    objects = fleet.render("manager", "x", "y", values)
    made = [obj["metadata"]["name"] for obj in objects if obj["kind"] == "PriorityClass"]
    (text,) = filter(None, (dig(obj, "data", {}).get("defaults.yaml") for obj in objects))
    named = yaml.safe_load(text)["pod"]["priorityClassName"]
    assert (made, named) == (([named], named) if chosen is None else ([], chosen))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--allow=pod.toleration"], '"pod.toleration" is no setting'),
        (["--namespace-labels=team"], "--namespace-labels"),
        (["--defaults=/nowhere.yaml"], "/nowhere.yaml"),
        (["--kubeconfig=/nowhere"], "/nowhere"),
    ],
)
def test_the_manager_refuses_bad_flags_in_one_line(flags, said):
    done = subprocess.run([lab.program(), "manager", *flags], capture_output=True, text=True)
    assert done.returncode in (1, 2) and said in done.stderr and done.stderr.count("\n") == 1
