"""Metrics and logs, and the dashboard and alert rules that rest on them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import dig, eventually, lab, make
from harness.gate import kept_awake

CHART = lab.ROOT / "charts/manager"
RULES = CHART / "files/alerts.yaml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
METRIC = re.compile(r"\b(?:sublet|process)_[a-z_]+")
# Prometheus adds these.
TARGET_LABELS = {"job", "instance"}


def promtool(*words, stdin=""):
    command = [CACHE / "sublet-tools/promtool", *words]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def alerts():
    return yaml.safe_load(RULES.read_text())["groups"][0]["rules"]


def panel_queries():
    """Each as its expression and its legend."""
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    return [(t["expr"], t["legendFormat"]) for panel in panels for t in panel["targets"]]


@pytest.fixture(scope="module")
def troubled(module_tenant):
    """A tenant that has been refused, has fought over a field, and has slept."""
    tenant = module_tenant(flags=["--log-format=json", "--sleep-after=1s"])
    ns = tenant.api
    ns.create(make.configmap("app", {"a": "b"}))
    volumes = [{"name": "v", "configMap": {"name": "app"}}]
    ns.create(make.pod("held", schedulingGates=make.GATED, volumes=volumes))
    copy = tenant.host_name("default", "app", "configmaps")

    def fought():
        tenant.host.patch("configmap", copy, {"data": {"a": "c"}}, fieldManager='ri"val')
        return tenant.metrics("sublet_write_fights_total")

    with kept_awake(tenant):
        eventually(fought)
    tenant.host.create(make.obj("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    tenant.host.wait("resourcequota", "none", lambda quota: dig(quota, "status.used"))
    ns.create(make.pod("refused"))
    eventually(lambda: tenant.metrics("sublet_writes_refused_total"))
    ns.delete("pod", "refused")
    ns.wait_gone("pod", "refused")
    tenant.fall_asleep()
    assert tenant.metrics("sublet_asleep") == {"{}": 1}
    assert tenant.metrics("sublet_ready") == {"{}": 1}
    with kept_awake(tenant):
        yield tenant


def page_of(tenant):
    return lab.http_get(f"http://127.0.0.1:{tenant.health_port}/metrics")


def test_the_figures_say_what_happened(troubled):
    pods = '{cluster="host",kind="Pod"}'
    refused = troubled.metrics("sublet_writes_refused_total")[pods]
    assert 1 <= refused < troubled.metrics("sublet_writes_total")[pods]
    delays = troubled.metrics("sublet_sync_delay_seconds_count")
    assert delays['{reconciler="sublet/pods",kind="Pod"}']
    assert troubled.metrics("sublet_store_size_bytes")["{}"] >= 4096
    anonymous = troubled.metrics("sublet_anonymous_memory_bytes")[""]
    assert anonymous == pytest.approx(troubled.anonymous_memory(), rel=0.5)
    eventually(lambda: set(troubled.metrics("sublet_queue_depth").values()) == {0})
    promtool("check", "metrics", stdin=page_of(troubled))  # also that each has its help


def test_the_dashboard_and_the_alerts_use_only_what_is_exported(troubled):
    exported = {}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", page_of(troubled), re.M):
        exported.setdefault(name, set()).update(re.findall(r'(\w+)="', labels))

    uses = [(rule["expr"], json.dumps(rule["annotations"])) for rule in alerts()] + panel_queries()
    for query, text in uses:
        names = set(METRIC.findall(query))
        assert names and names <= set(exported), query
        grouped = " ".join(re.findall(r"(?:by|on) \((.*?)\)", query))
        labels = {*re.findall(r"\w+", grouped), *re.findall(r'(\w+)=~?"', query)}
        labels |= set(re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text))
        assert labels <= TARGET_LABELS.union(*(exported[name] for name in names)), query


def test_each_line_of_a_json_log_is_an_object(troubled):
    lines = [json.loads(line) for line in troubled.log().splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "msg")}
    assert any(line["level"] == "warn" and 'by ri"val' in line["msg"] for line in lines)


def test_a_failure_to_start_is_logged_as_json_too(tmp_path):
    flags = ["--name=a", f"--data-dir={tmp_path}", f"--config={tmp_path}/absent"]
    command = [lab.program(), "serve", "--log-format=json", *flags]
    line = json.loads(subprocess.run(command, capture_output=True, text=True).stderr)
    assert line["level"] == "error" and "absent" in line["msg"]


# Alert: series, as name -> (healthy values, troubled values). Samples are a minute apart.
STEADY, RISING, ONE = "0x45", "0+5x45", "1x45"
STORIES = {
    "SubletDown": {"up": (ONE, "1 1 0x43"), "sublet_build_info": (ONE, "1 1 stale")},
    "SubletNotReady": {"sublet_ready": ("1x38 0x6", STEADY)},
    "SubletChildRestarts": {"sublet_child_restarts_total": ("0x30 1x14", RISING)},
    "SubletRequestsFail": {
        'sublet_api_requests_total{code="0"}': ("0+1x45", "0+9x45"),
        'sublet_api_requests_total{code="200"}': (RISING, RISING),
    },
    "SubletWriteFight": {"sublet_write_fights_total": (ONE, "_x40 1x5")},
    "SubletWritesRefused": {'sublet_writes_refused_total{cluster="host"}': ("0x40 9x4", RISING)},
    "SubletSyncSlow": {
        'sublet_sync_delay_seconds_bucket{le="5"}': (RISING, STEADY),
        'sublet_sync_delay_seconds_bucket{le="30"}': (RISING, RISING),
        'sublet_sync_delay_seconds_bucket{le="+Inf"}': (RISING, RISING),
    },
    "SubletQueueStuck": {"sublet_queue_depth": ("0x35 900x9", "900x45")},
    "SubletBackupOverdue": {"sublet_backup_overdue_seconds": ("0+60x45", "3000+60x45")},
    "SubletStoreLarge": {"sublet_store_size_bytes": ("9000000x45", "1900000000x45")},
}


@pytest.mark.ci
def test_each_alert_fires_on_trouble_and_only_then(tmp_path):
    def story(alert, troubled):
        series = [
            {"series": name, "values": both[troubled]} for name, both in STORIES[alert].items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if troubled else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "44m", "exp_samples": firing}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    tests = [story(rule["alert"], troubled) for rule in alerts() for troubled in (False, True)]
    (tmp_path / "tests.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests})
    )
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "tests.yaml")


@pytest.mark.ci
def test_the_dashboards_queries_parse(tmp_path):
    queries = [query.replace("$__rate_interval", "5m") for query, _ in panel_queries()]
    rules = [{"record": f"panel:{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "a", "rules": rules}]})
    )
    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.mark.ci
def test_the_chart_ships_them_on_request():
    def render(*flags):
        text = subprocess.check_output(["helm", "template", "m", CHART, *flags], text=True)
        return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}

    wishes = "podMonitor=true alerts=true dashboard=true labels.release=watcher"
    full = render(*(f"--set=monitoring.{wish}" for wish in wishes.split()))
    added = {key[0]: full[key] for key in full.keys() - render().keys()}
    assert added.keys() == {"PodMonitor", "PrometheusRule", "ConfigMap"}
    assert all(obj["metadata"]["labels"]["release"] == "watcher" for obj in added.values())
    assert added["PrometheusRule"]["spec"] == yaml.safe_load(RULES.read_text())
    assert json.loads(added["ConfigMap"]["data"]["sublet.json"])["uid"] == "sublet"


@pytest.mark.ci
def test_the_chart_and_the_verb_open_the_health_port_to_one_namespace(tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text("{logFormat: json, networkPolicy: {monitoringNamespace: watchers}}")
    chart = ["helm", "template", "blue", lab.ROOT / "charts/tenant", "-f", values]
    chart.append(f"--set=kubeVersion={lab.DEFAULT}")
    verb = [lab.program(), "create", "blue", "-n", "a", "-f", values, "--dry-run", "-o", "json"]
    for objects in (
        list(filter(None, yaml.safe_load_all(subprocess.check_output(chart)))),
        json.loads(subprocess.check_output(verb))["items"],
    ):
        specs = {obj["kind"]: obj.get("spec") for obj in objects}
        container = specs["StatefulSet"]["template"]["spec"]["containers"][0]
        port = next(port for port in container["ports"] if port["name"] == "health")
        assert "--log-format=$(LOG_FORMAT)" in container["args"]
        (variable,) = (each for each in container["env"] if each["name"] == "LOG_FORMAT")
        source = dig(variable, "valueFrom.configMapKeyRef")
        data = {obj["metadata"]["name"]: obj["data"] for obj in objects if obj.get("data")}
        assert data[source["name"]][source["key"]] == "json"
        assert specs["NetworkPolicy"]["ingress"][-1] == {
            "from": [
                {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "watchers"}}}
            ],
            "ports": [{"protocol": "TCP", "port": port["containerPort"]}],
        }
