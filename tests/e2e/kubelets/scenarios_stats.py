"""What monitoring reads about a pod. Figures of use differ, so their presence is compared."""

from harness import dig, eventually, make
from harness.monitoring import samples
from kubelets.scenario import plain, scenario

# Upstream's series that no usual dashboard reads, and those that depend on what was cached.
# Nor is pressure compared: cgroup v1 has none, and some versions of upstream show zeros there.
NOT_COMPARED = (
    "container_blkio_",
    "container_cpu_load_",
    "container_file_descriptors",
    "container_fs_",
    "container_pressure_",
    "container_sockets",
    "container_tasks_state",
    "container_ulimits_",
)


def read(side, page):
    return side.api.request("GET", f"/api/v1/nodes/{side.machine.name}/proxy/{page}")


def start(side):
    limits = {"cpu": "250m", "memory": "64Mi"}
    main = {
        "resources": {"limits": limits},
        "readinessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 60},
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    side.api.create(
        make.pod(
            "pod", main=main, volumes=[{"name": "v", "emptyDir": {}}], nodeName=side.machine.name
        )
    )
    return side.ready()


def fields(value):
    if isinstance(value, list):
        return sorted((fields(item) for item in value), key=str)
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if k not in ("psi", "io")}
        return {k: v if k in ("name", "podRef") else fields(v) for k, v in kept.items()}
    return type(value).__name__


@scenario()
def the_summary_has_the_same_fields(side):
    start(side)

    def own(page):
        [pod] = [
            p for p in read(side, page)["pods"] if p["podRef"]["namespace"] == side.api.namespace
        ]
        return pod

    def is_measured():
        pod = own("stats/summary")
        has_disks = len(pod["volume"]) == 2 and "inodesUsed" in dig(pod, "containers.0.rootfs")
        # Until cAdvisor has found the container, upstream shows only the runtime's figures.
        return (
            has_disks and "process_stats" in pod and "pageFaults" in pod["containers"][0]["memory"]
        )

    eventually(is_measured, timeout=300)
    node = read(side, "stats/summary")["node"]
    system = sorted(container["name"] for container in node.pop("systemContainers"))
    node["network"] = sorted(node["network"])
    pages = "stats/summary", "stats/summary?only_cpu_and_memory=true"
    return [fields(own(page)) for page in pages], fields(node), system


@scenario()
def cadvisor_has_the_same_series(side):
    start(side)

    def own():
        found = {}
        for name, labels, value in samples(read(side, "metrics/cadvisor")):
            if labels.get("namespace") == side.api.namespace and not name.startswith(NOT_COMPARED):
                if labels["name"] and not labels["container"]:
                    labels["image"] = "SANDBOX"
                shown = plain(" ".join(map("=".join, sorted(labels.items()))), side)
                is_limit = name.startswith("container_spec_")
                found.setdefault(shown, []).append(f"{name} {value}" if is_limit else name)
        return {labels: sorted(names) for labels, names in found.items()}

    eventually(lambda: str(own()).count("container_cpu_usage_seconds_total") == 3, timeout=300)
    return own()


@scenario()
def the_pods_and_probes_pages_are_the_same(side):
    pod = start(side)
    page = read(side, "pods")
    [own] = [p for p in page["items"] if p["metadata"]["uid"] == pod["metadata"]["uid"]]
    assert own["spec"] == pod["spec"]
    probes = [
        labels
        for name, labels, value in samples(read(side, "metrics/probes"))
        if name == "prober_probe_total" and labels["namespace"] == side.api.namespace and value
    ]
    return page["kind"], sorted(own), probes
