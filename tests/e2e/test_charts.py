"""The charts, as far as no cluster is needed."""

import subprocess

import pytest
import yaml

from harness import fleet, lab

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
        ("tenant", {"kubeVersion": 1.3}, "kubeVersion"),
        ("tenant", {"name": "Blue.1"}, "lower-case letters"),
        ("tenant", {"storage": {"class": "fast"}}, "class"),
        ("tenant", {"deletionPolicy": "Keep"}, "Retain"),
        ("tenant", {"expose": {"service": {"nodePort": 30443}}}, "needs the type NodePort"),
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


def test_one_value_points_the_manager_and_its_tenants_at_a_registry():
    objects = fleet.render("manager", "x", "y", {"registry": "m.example", "image": "a.b/sublet:1"})
    by_kind = {obj["kind"]: obj for obj in objects if obj["metadata"]["name"] == "sublet-manager"}
    container = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"][0]
    assert container["image"] == "m.example/sublet:1"
    defaults = yaml.safe_load(by_kind["ConfigMap"]["data"]["defaults.yaml"])
    assert defaults == {"image": "a.b/sublet:1", "registry": "m.example"}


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
