"""What `create`, the manager's flags and the chart refuse or keep, as far as no host is needed."""

import json
import os
import subprocess

import pytest

from harness import fleet, lab

pytestmark = pytest.mark.ci

EMPTY = ["", "\n", "# quota: {}\n", "---\n", "null\n", "~", "\ufeff", "config:\n  # sync: {}\n"]
ETCD = {"servers": ["http://a:2379"]}


def run(*args, stdin=""):
    no_host = os.environ | {"KUBECONFIG": os.devnull}
    command = [lab.program(), *map(str, args)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=no_host)


def create(values, *flags):
    return run("create", "x", "-n", "y", "-f", "-", "--dry-run", "-o", "json", *flags, stdin=values)


def made(values, *flags):
    return json.loads(create(json.dumps(values), *flags).stdout)["items"]


def of_kind(objects, kind):
    return [obj for obj in objects if obj["kind"] == kind]


@pytest.mark.parametrize("text", EMPTY)
def test_an_empty_file_is_refused(text, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(text)
    for done in (
        create(text),
        run("create", "x", "-f", file),
        run("upgrade", "x", "--image=a:2", "-f", file),
        run("manager", "--defaults", file),
    ):
        assert done.returncode == 1 and "is empty" in done.stderr


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"storage": {"size": "500m"}}, "size"),
        ({"storage": {"size": 500}}, "size"),
        ({"storage": {"size": "5M"}}, "size"),
        ({"storage": {"size": "20000000000m"}}, "size"),
        ({"pod": {"resources": {"requests": {"memory": "512m"}}}}, "memory"),
        ({"pod": {"resources": {"limits": {"ephemeral-storage": "0.5"}}}}, "ephemeral-storage"),
        ({"quota": {"hard": {"limits.memory": "64"}}}, "limits.memory"),
        ({"limitRange": {"defaultRequest": {"memory": "16Ki"}}}, "memory"),
        ({"storage": {"size": "1.1Gi"}, "limitRange": {"defaultRequest": {"memory": 0}}}, None),
        ({"storage": {"size": 10**10}, "limitRange": {"default": {"cpu": "500m"}}}, None),
        ({"storage": {"size": "1e9"}, "limitRange": {"default": {"memory": "65536Ki"}}}, None),
    ],
)
def test_a_size_that_cannot_be_meant_is_refused(values, key):
    by_chart = fleet.helm("template", "x", "charts/tenant", values=values, check=False)
    for done in (create(json.dumps(values)), by_chart):
        assert (done.returncode != 0 and key in done.stderr) if key else done.returncode == 0


def test_raising_replicas_never_drops_the_claim_from_the_chart():
    def claims(**values):
        return of_kind(fleet.render("tenant", "x", "y", values), "PersistentVolumeClaim")

    assert claims(replicas=3, etcd=ETCD) == claims() == claims(keepClaim=False) != []
    assert claims(replicas=3, etcd=ETCD, keepClaim=False) == []
    # Argo CD renders without a host, and would prune what only a lookup keeps. A namespace is
    # looked up only to own the grants, which are rendered without a host too.
    for template in (lab.ROOT / "charts").glob("*/templates/*"):
        text = template.read_text().replace('lookup "v1" "Namespace"', "")
        assert "lookup" not in text, template
    assert of_kind(fleet.render("tenant", "x", "y", {}), "ClusterRoleBinding")


@pytest.mark.parametrize("url", ["https://me@host", "https://host?x", "https://host#x"])
def test_a_url_that_serve_refuses_is_refused_beforehand(url, tmp_path):
    values = {"expose": {"url": url}}
    file = tmp_path / "settings.yaml"
    file.write_text(json.dumps(values))
    for done in (create(json.dumps(values)), run("manager", "--defaults", file)):
        assert done.returncode == 1 and "expose.url must be https://HOST" in done.stderr
    done = fleet.helm("template", "x", "charts/tenant", values=values, check=False)
    assert done.returncode != 0 and "url" in done.stderr


@pytest.mark.parametrize("url", ["https://a.test", "https://a.test:6443/", "https://[fd00::1]:443"])
def test_a_url_that_serve_takes_reaches_it(url):
    values = {"expose": {"url": url}}
    for objects in (made(values), fleet.render("tenant", "x", "y", values)):
        (data,) = [obj["data"] for obj in of_kind(objects, "ConfigMap") if "data" in obj]
        assert json.loads(data["config.yaml"])["expose"]["url"] == url


def test_the_quota_counts_every_kind_that_is_copied():
    kinds = [{"apiVersion": "a.test/v1", "kind": kind} for kind in ("Policy", "Route")]
    values = {
        "config": {"toHost": {"customResources": kinds}},
        "quota": {"hard": {"count/routes.a.test": 0}},
    }
    objects = made(values)
    (quota,), (role,) = of_kind(objects, "ResourceQuota"), of_kind(objects, "Role")
    hard = quota["spec"]["hard"]
    for rule in role["rules"]:
        (group,), (plural,) = rule["apiGroups"], rule["resources"]
        if "delete" in rule["verbs"]:
            assert (f"count/{plural}.{group}" if group else plural) in hard
    assert hard["count/routes.a.test"] == 0
    assert of_kind(fleet.render("tenant", "x", "y", values), "ResourceQuota") == [quota]


def test_hostnames_are_granted_by_a_flag():
    def granted(flag):
        config = made({"config": {"isolation": {"hostnames": ["*"]}}}, flag)[0]["data"]
        return json.loads(config["config.yaml"])["isolation"]["hostnames"]

    assert granted("--hostnames=*.blue.test, blue.test") == ["*.blue.test", "blue.test"]
    assert granted("--hostnames=") == []
    for bad in ("Blue.test", "*.{name}.test", "https://blue.test", "a.*.test"):
        assert "--hostnames must be" in create("{}", "--hostnames", bad).stderr
