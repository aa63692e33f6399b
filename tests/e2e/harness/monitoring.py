"""The real Prometheus, and the rights that it needs."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import yaml

from . import lab, make
from .api import unique_name

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
RBAC = "rbac.authorization.k8s.io"


@contextlib.contextmanager
def cluster_wide(api, account, rules):
    """Grants `rules` to a service account of the view's namespace, and yields the role's name."""
    name = unique_name("monitor")
    subject = {"kind": "ServiceAccount", "name": account, "namespace": api.namespace}
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    api.create(make.obj(RBAC + "/v1", "ClusterRole", name, rules=rules))
    api.create(
        make.obj(RBAC + "/v1", "ClusterRoleBinding", name, roleRef=reference, subjects=[subject])
    )
    try:
        yield name
    finally:
        api.delete("clusterrolebinding", name)
        api.delete("clusterrole", name)


def rule(verbs, *resources):
    return {"apiGroups": [""], "resources": list(resources), "verbs": verbs.split()}


def samples(text):
    """Each sample of a metrics page, as its name, its labels and its value."""
    lines = re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)", text, re.M)
    return [(n, dict(re.findall(r'(\w+)="(.*?)"', labels)), float(v)) for n, labels, v in lines]


def node_job(api, page):
    """The usual job for kubelets behind the API server, but for where its credentials are."""
    link = api.connection
    access = {
        "tls_config": {"ca_file": "ca.crt"},
        "authorization": {"credentials": api.token("default")},
    }
    return access | {
        "job_name": page,
        "scheme": "https",
        "kubernetes_sd_configs": [access | {"role": "node", "api_server": link.server}],
        "relabel_configs": [
            {"action": "labelmap", "regex": "__meta_kubernetes_node_label_(.+)"},
            {"target_label": "__address__", "replacement": link.server.removeprefix("https://")},
            {
                "source_labels": ["__meta_kubernetes_node_name"],
                "regex": "(.+)",
                "target_label": "__metrics_path__",
                "replacement": f"/api/v1/nodes/$1/proxy/{page}",
            },
        ],
    }


@contextlib.contextmanager
def prometheus(folder, jobs):
    """Yields a function that calls its API."""
    config = {"global": {"scrape_interval": "5s"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{lab.free_port()}"
    command = [
        str(CACHE / "sublet-tools/prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    ]

    def ask(path, **query):
        with contextlib.suppress(OSError):
            reply = lab.http_get(f"http://{address}/api/v1/{path}?{urlencode(query)}")
            return json.loads(reply)["data"]["result"]
        return []

    with subprocess.Popen(lab.dies_with_us(command), cwd=folder) as process:
        try:
            yield ask
        finally:
            process.kill()
