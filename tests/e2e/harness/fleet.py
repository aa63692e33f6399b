"""The manager, the charts and VirtualClusters."""

import json
import re
import subprocess
import tempfile

import yaml

from . import lab, make
from .objects import dig
from .wait import eventually

API = "tenancy.x-k8s.io/v1alpha1"
KIND = f"{API}/VirtualCluster"


def virtual_cluster(name, version=lab.NEWEST, **spec):
    return make.obj(API, "VirtualCluster", name, spec={"clusterVersionName": version} | spec)


def cluster_version(name, image, service_type="ClusterIP"):
    """With the parts that Cluster API Provider Nested wants, most of which sublet ignores."""

    def part(component, image):
        template = {"spec": {"containers": [{"name": component, "image": image}]}}
        return {
            "metadata": {"name": component},
            "statefulset": make.obj(
                "apps/v1", "StatefulSet", component, spec={"template": template}
            ),
            "service": make.obj("v1", "Service", component, spec={"type": service_type}),
        }

    spec = {
        "etcd": part("etcd", "virtualcluster/etcd-v3.4.0"),
        "apiServer": part("apiserver", image),
    }
    return make.obj(API, "ClusterVersion", name, spec=spec)


def wait_for(api, name, phase, reason=None, timeout=300):
    """Returns the status, once it is about the present spec."""
    __tracebackhide__ = True

    def reached(cluster):
        return (
            dig(cluster, "status.observedGeneration") == cluster["metadata"]["generation"]
            and cluster["status"]["phase"] == phase
            and reason in (None, cluster["status"]["reason"])
        )

    return api.wait(KIND, name, reached, timeout)["status"]


def helm(*args, values=None, check=True):
    """Returns the CompletedProcess. A chart is named by its path from the repository's root."""
    __tracebackhide__ = True
    if "charts/tenant" in args:  # which requires a version
        runs = args[0] in ("install", "upgrade")
        values = {"kubeVersion": lab.NEWEST if runs else lab.DEFAULT} | (values or {})
    command = ["helm", *map(str, args), *(["-f", "-"] if values is not None else [])]
    done = subprocess.run(
        command, input=json.dumps(values), cwd=lab.ROOT, capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def render(chart, name, namespace, values):
    text = helm("template", name, f"charts/{chart}", "-n", namespace, values=values).stdout
    return [obj for obj in yaml.safe_load_all(text) if obj]


class Manager:
    """`sublet manager` as a process. Leaving it checks that it stops cleanly."""

    def __init__(self, kubeconfig, *flags):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        command = [lab.program(), "manager", f"--kubeconfig={kubeconfig}", *flags]
        with open(self._log.name, "w") as log:
            self.process = subprocess.Popen(lab.dies_with_us(command), stderr=log)

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def get(self, path):
        address = eventually(lambda: re.search(r"metrics are on (\S+)", self.log()))[1]
        return lab.http_get(f"http://{address}{path}")

    def leads(self):
        return "\nsublet_leader{} 1\n" in self.get("/metrics")

    def wait_working(self):
        eventually(lambda: self.leads() and self.get("/readyz"), "the manager")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.log())
        self.stop()
        self._log.close()
