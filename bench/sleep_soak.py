"""Real operators run as pods of a tenant, which must sleep under them and then serve them again."""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml

from figures import MIB
from harness import Tenant, dig, eventually, is_ready, kinds, lab, make, network
from harness.gate import answers, wakes
from harness.monitoring import CACHE, RBAC

WANTED_SHARE = 0.9
SLEEP_AFTER = "30s"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
LEASE = "soak"
# Those that can run beside the tenant's own. The first watches every kind, Leases too.
CONTROLLERS = [
    "garbage-collector-controller",
    "namespace-controller",
    "resourcequota-controller",
    "clusterrole-aggregation-controller",
    "ttl-after-finished-controller",
]


def prometheus_config() -> str:
    """It scrapes the API server, and each pod and endpoint that asks for it by an annotation."""

    def job(name: str, role: str, labels: str, value: str, **more: Any) -> Any:
        sources = [f"__meta_kubernetes_{label}" for label in labels.split()]
        return more | {
            "job_name": name,
            "kubernetes_sd_configs": [{"role": role}],
            "relabel_configs": [{"action": "keep", "source_labels": sources, "regex": value}],
        }

    asks = "annotation_prometheus_io_scrape"
    jobs = [
        job(
            "apiservers",
            "endpoints",
            "namespace service_name endpoint_port_name",
            "default;kubernetes;https",
            scheme="https",
            tls_config={"ca_file": f"{ACCOUNT}/ca.crt"},
            authorization={"credentials_file": f"{ACCOUNT}/token"},
        ),
        job("endpoints", "endpoints", f"service_{asks}", "true"),
        job("pods", "pod", f"pod_{asks}", "true"),
        *(job(f"{role}s", role, f"{role}_{asks}", "true") for role in ("node", "ingress")),
    ]
    return str(yaml.safe_dump({"global": {"scrape_interval": "15s"}, "scrape_configs": jobs}))


def install(api: Any, name: str, program: Path, args: list[str], replicas: int = 1) -> None:
    """The program is mounted into the lab's image, with the loader that conda-forge's need."""
    loader = re.findall(r"/\S*/ld-linux\S*", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    files = {f"/{name}": program.resolve(), loader[0]: Path(loader[0]).resolve()}
    volumes: list[Any] = [
        {"name": f"v{i}", "hostPath": {"path": str(path)}} for i, path in enumerate(files.values())
    ]
    volumes.append({"name": f"v{len(files)}", "configMap": {"name": name, "optional": True}})
    mounts = [
        {"name": f"v{i}", "mountPath": path, "readOnly": True}
        for i, path in enumerate([*files, "/config"])
    ]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": api.namespace}],
    }
    api.create(make.obj("v1", "ServiceAccount", name))
    api.create(make.obj(RBAC + "/v1", "ClusterRoleBinding", name, **binding))
    # Without a request, a busy node may give a leader no CPU for as long as its Lease lasts.
    resources = {"requests": {"cpu": "200m" if replicas > 1 else "50m"}}
    main = {"command": [f"/{name}", *args], "volumeMounts": mounts, "resources": resources}
    pod = {"main": main, "volumes": volumes, "serviceAccountName": name}
    api.create(make.deployment(name, replicas, pod=pod))


def install_all(tenant: Any) -> None:
    addons = Path(subprocess.check_output([lab.ROOT / "lab/multinode", "bin"], text=True).strip())
    api = tenant.api
    api.create(network.serving_pod("web"))
    api.create(network.web_service())
    api.create(make.configmap("prometheus", {"prometheus.yml": prometheus_config()}))
    install(
        api,
        "traefik",
        addons / "traefik",
        [
            "--global.checknewversion=false",
            "--entrypoints.web.address=:8000",
            "--providers.kubernetesingress",
            "--providers.kubernetesingress.ingressendpoint.ip=192.0.2.1",
        ],
    )
    install(
        api,
        "prometheus",
        CACHE / "sublet-tools/prometheus",
        ["--config.file=/config/prometheus.yml", "--storage.tsdb.path=/tmp/data"],
    )
    install(
        api,
        "manager",
        lab.kube_bin(tenant.version) / "kube-controller-manager",
        [
            f"--controllers={','.join(CONTROLLERS)}",
            f"--leader-elect-resource-name={LEASE}",
            "--secure-port=0",
        ],
        replicas=2,
    )


def ask_prometheus(address: str, query: str) -> float:
    reply = json.loads(lab.http_get(f"http://{address}:9090/api/v1/query?query={query}"))
    return float(reply["data"]["result"][0]["value"][1])


def running(api: Any) -> Any:
    """Each ready pod's address and restarts, by its name."""
    return {
        pod["metadata"]["name"]: (
            pod["status"]["podIP"],
            pod["status"]["containerStatuses"][0]["restartCount"],
        )
        for pod in api.list("pods")
        if is_ready(pod)
    }


def leader(api: Any) -> Any:
    return api.within("kube-system").get("lease", LEASE)["spec"] | {"renewTime": None}


def share_asleep(tenant: Any, minutes: float) -> float:
    """A second counts if the tenant is one process. Prints each new reason to be awake."""
    start, asleep, last, said = time.monotonic(), 0.0, time.monotonic(), ""
    while last < start + minutes * 60:
        time.sleep(1)
        status, now = tenant.status(), time.monotonic()
        asleep += (now - last) * (status["state"] == "asleep" and not tenant.children())
        needs = [f"{need['request']}: {need['why']}" for need in status.get("keptAwakeBy", [])]
        words = "; ".join(filter(None, [status["state"], status.get("reason"), *needs[:2]]))
        if words != said:
            print(f"{now - start:5.0f} s  {words}", flush=True)
        last, said = now, words
    return asleep / (last - start)


def relists(api: Any, pods: Any) -> list[str]:
    """What client-go logs when a watch cannot go on."""
    lines = (line for name in pods for line in api.logs(name).splitlines())
    return [line for line in lines if re.search("too old resource|watch.* ended with", line, re.I)]


def soak(tenant: Any, minutes: float) -> bool:
    api = tenant.api
    install_all(tenant)
    pods = eventually(lambda: len(found := running(api)) == 5 and found, timeout=600)
    addresses = {name.partition("-")[0]: address for name, (address, _) in pods.items()}
    traefik, prometheus = addresses["traefik"], addresses["prometheus"]
    first = eventually(lambda: dig(found := leader(api), "holderIdentity") and found)
    eventually(lambda: ask_prometheus(prometheus, "up"))
    eventually(lambda: "404" in (network.fetch(traefik, 8000, "web.example.com") or ""))
    api.close()

    share = share_asleep(tenant, minutes)
    was_asleep = not tenant.children()
    print(f"asleep for {share:.1%} of {minutes:g} minutes, with {wakes(tenant):.0f} wakes")
    print(f"memory at the end: {tenant.anonymous_memory() / MIB:.1f} MiB")
    for request in ("watch", "lease", "discovery", "metrics"):
        print(f"answered by the gate, {request}: {answers(tenant, request):.0f}")
    up = ask_prometheus(prometheus, f"min_over_time(up[{minutes * 60:.0f}s])")

    start = time.monotonic()
    api.create(kinds.ingress("web"))
    created = time.monotonic()
    eventually(lambda: network.fetch(traefik, 8000, "web.example.com") == "web")
    print(f"an Ingress took {created - start:.1f} s to create,", end=" ")
    print(f"and Traefik served it {time.monotonic() - created:.1f} s later")
    time.sleep(20)  # past the time for which a Lease is held

    lost = relists(api, pods)
    checks = {
        f"it slept for {WANTED_SHARE:.0%} of the time": share >= WANTED_SHARE,
        "the Ingress found it asleep": was_asleep,
        "the leader is the same": leader(api) == first,
        "no pod restarted": running(api) == pods,
        "each scrape of the API server succeeded": up == 1,
        "no watch had to list again": not lost,
    }
    print(*lost[:20], sep="\n")
    for what, holds in checks.items():
        print("ok    " if holds else "FAILED", what)
    return all(checks.values())


def main(minutes: float) -> bool:
    config = {"isolation": {"pods": {"volumeTypes": ["hostPath"]}}, "sync": {"ingresses": False}}
    flags = [f"--sleep-after={SLEEP_AFTER}"]
    with Tenant(config=config, flags=flags, apiserver_args=["--audit-log-path="]) as tenant:
        passed = False
        try:
            passed = soak(tenant, minutes)
        finally:
            if not passed:
                print(*tenant.log().splitlines()[-60:], sep="\n")
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    sys.exit(0 if main(parser.parse_args().minutes) else 1)
