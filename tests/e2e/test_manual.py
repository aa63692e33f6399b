"""Runs the manual's `sh` examples as they are written, but for addresses and image names."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Api, eventually, lab, make, mocks
from harness.fleet import KIND, helm
from harness.machine import EVICTION, Machine
from harness.private import RANGES, PrivateTenant, fit_kubelet_to, node_is_ready
from harness.replicas import EtcdCluster
from harness.verbs import PodTenant

NOT_RUN = {
    "docs/how-to/install.md": "it needs a running systemd; test_package.py runs the unit's command",
    "docs/internals/testing.md": "it starts these tests",
}
REGISTRY_IMAGE = r"(REGISTRY|registry\.example\.com)/sublet:[\d.]+"


def examples(page):
    """Callers unpack the list, so that a new example fails a test until one runs it."""
    return re.findall(r"^```sh\n(.*?)^```", (lab.ROOT / page).read_text(), re.M | re.S)


class Terminal:
    """A reader's shell. `stand_ins` maps patterns in an example to what the lab has instead."""

    def __init__(self, folder):
        self.folder, self.stand_ins, self.groups = folder, {}, []
        (folder / "charts").symlink_to(lab.ROOT / "charts")
        (folder / "build").symlink_to(lab.program().parent)
        self.variables = os.environ | {
            "PATH": f"{folder}/build:{os.environ['PATH']}",
            "KUBECONFIG": shutil.copy(lab.host().kubeconfig, folder / "own-kubeconfig"),
        }

    def start(self, script, machine=None):
        for pattern, stand_in in self.stand_ins.items():
            script = re.sub(pattern, str(stand_in), script)
        command = [
            "bash",
            "-eo",
            "pipefail",
            "-c",
            f'cd {self.folder}; sudo() {{ "$@"; }}\n{script}',
        ]
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(
                machine.inside(command) if machine else command,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.groups.append(process)
        return process

    def output(self):
        return (self.folder / "output").read_text()

    def run(self, script, machine=None):
        """Returns what it printed."""
        __tracebackhide__ = True
        (self.folder / "output").write_text("")
        assert self.start(script, machine).wait(600) == 0, f"{script}\n{self.output()}"
        return self.output()

    def end_jobs(self):
        def has_ended(process):
            process.poll()
            members = subprocess.run(["ps", "-ostat=", f"-s{process.pid}"], capture_output=True)
            return all(state.startswith(b"Z") for state in members.stdout.split())

        while self.groups:
            process = self.groups.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            eventually(lambda: has_ended(process))  # noqa: B023


@pytest.fixture
def terminal(tmp_path_factory, host):
    terminal = Terminal(tmp_path_factory.mktemp("sh", numbered=True))
    yield terminal
    terminal.end_jobs()
    host.delete("namespace", "sublet-blue", missing_ok=True)
    host.wait_gone("namespace", "sublet-blue")


@pytest.fixture
def blue(terminal, pod_images, lab_addons):
    """The tenant inside the host that the examples make or use."""
    pod_images.apiserver()
    terminal.stand_ins = {REGISTRY_IMAGE: pod_images.sublet, "=nginx": f"={make.IMAGE}"}
    with PodTenant(pod_images.sublet, "blue") as tenant:
        yield tenant


@pytest.mark.ci
def test_every_page_with_examples_has_a_test():
    pages = ["README.md", *(str(p.relative_to(lab.ROOT)) for p in lab.ROOT.glob("docs/**/*.md"))]
    tested = set(re.findall(r'examples\("(.*?\.md)"\)', Path(__file__).read_text()))
    assert set(filter(examples, pages)) == tested | set(NOT_RUN)


@pytest.mark.ci
def test_the_first_page(terminal, blue):
    _demo_and_tests, own_cluster = examples("README.md")
    terminal.stand_ins |= {"make image\nskopeo .*": ""}
    assert "deployment.apps/web created" in terminal.run(own_cluster)
    assert not blue.listed()


def test_the_demo(terminal):
    demo_and_tests, _own_cluster = examples("README.md")
    terminal.variables["SUBLET_DEMO"] = str(terminal.folder / "demo")
    terminal.stand_ins = {"make test .*": "", r"(?m)^make": f"make -C {lab.ROOT}"}
    try:
        assert "successfully rolled out" in terminal.run(demo_and_tests)
    finally:
        terminal.run("make demo-down")
    assert not (terminal.folder / "demo").exists()


def test_the_image(terminal):
    (build,) = examples("docs/internals/pod.md")
    terminal.stand_ins = {
        "make image": f"make -C {lab.ROOT} image",
        "build/": f"{lab.ROOT}/build/",
        r"docker://\S+": "oci:pushed",
    }
    assert "localhost/sublet" in terminal.run(build)
    assert (terminal.folder / "pushed/index.json").exists()


def test_tenants(terminal, blue):
    (life,) = examples("docs/reference/settings.md")
    assert re.search(r"^blue .* awake", terminal.run(life), re.M)


def test_connecting_and_looking_around(terminal, blue):
    ways, lesser_roles = examples("docs/how-to/connect.md")
    (encrypt_again,) = examples("docs/reference/security.md")
    (find_copies,) = examples("docs/reference/sync.md")
    blue.create("--expose=NodePort", networkPolicy={"enabled": False})
    shop = blue.api().new_namespace("shop")
    shop.create(make.pod("till"))

    assert "kube-system" in terminal.run(ways)
    assert "shop" in terminal.run("kubectl --context sublet-blue get namespaces")
    terminal.run("helm create chart; rm -r chart/templates/*")
    assert "STATUS: deployed" in terminal.run(lesser_roles)
    assert "till" in terminal.run("kubectl --kubeconfig viewer.yaml -n shop get pods")
    assert "replaced" in terminal.run(f"export KUBECONFIG=blue.yaml\n{encrypt_again}")
    assert re.search(r"till +till-shop-", terminal.run(find_copies))


def test_operations(terminal, blue, pod_images):
    backup, upgrade, look = examples("docs/how-to/back-up.md")
    pod_images.apiserver("1.33")
    blue.create("--kube-version=1.33")
    blue.api().create(make.deployment("web", pod={"schedulingGates": make.GATED}))
    terminal.run(backup)
    terminal.run(upgrade)
    printed = terminal.run(look)
    assert "1.33" in printed and "deployment/web in default is not ready" in printed


def test_the_charts(terminal, blue, host):
    one_tenant, virtual_cluster = examples("docs/reference/manager.md")
    assert "kube-system" in terminal.run(one_tenant)
    helm("uninstall", "blue", "-n", "sublet-blue")
    with lab.exclusive("manager"):
        try:
            assert re.search(r"^blue .*Running", terminal.run(virtual_cluster), re.M)
        finally:
            host.within("default").delete(KIND, "blue", missing_ok=True)
            host.within("default").wait_gone(KIND, "blue")
            helm("uninstall", "sublet", "-n", "sublet-system", "--ignore-not-found")


def test_serving_by_hand_and_snapshots(terminal):
    (serve,) = examples("docs/reference/serve.md")
    (snapshots,) = examples("docs/reference/storage.md")
    terminal.stand_ins = {"http://127.0.0.1:2379": lab.etcd()}
    assert "kube-system" in terminal.run(serve)
    terminal.end_jobs()
    terminal.run(snapshots)
    assert (terminal.folder / "green/state.db").exists()


def test_replicas(terminal):
    serve, admit = examples("docs/how-to/run-replicas.md")
    with EtcdCluster() as etcd:
        etcd.issue("blue")
        for path in etcd.ca, *etcd.files("blue"):
            shutil.copy(path, terminal.folder)
        servers, (certificate, key) = ",".join(etcd.urls), etcd.files("root")
        as_root = f"--cacert=ca.crt --cert={certificate} --key={key}"
        terminal.stand_ins = {
            "etcdctl": f"etcdctl --endpoints={servers} {as_root}",
            r"https://etcd-0\S+": servers,
            r"10\.0\.0\.11": lab.NODE_IP,
        }
        terminal.run(admit)
        terminal.start(serve)
        eventually(lambda: Api(terminal.folder / "blue/kubeconfig").get("namespace", "default"))
        terminal.end_jobs()
        assert etcd.ctl("blue", "get", "/tenants/blue/namespaces/default").stdout


def test_a_machine_joins_with_upstream_s_kubelet(terminal):
    serve, invite, _host = examples("docs/reference/private-nodes.md")
    (terminal.folder / "lab.yaml").write_text(f"privateNodes: {RANGES}\ndns: {{resolvers: []}}")
    terminal.stand_ins = {r"192\.0\.2\.10": f"{lab.NODE_IP} --config lab.yaml"}
    assert re.search("^sublet node ", terminal.run(serve), re.M)
    here, there = re.split("^# On the machine.*\n", invite, flags=re.M)
    terminal.run(here)
    with Machine() as machine:
        fit_kubelet_to(machine, terminal.folder / "invitation")
        terminal.stand_ins = {
            "(?m)^kubelet": f"kubelet --hostname-override={machine.name}",
            "(sublet network)": rf"\1 --name={machine.name} --cni-dir={machine.folder}/cni",
        }
        terminal.start(there, machine)
        Api(terminal.folder / "gpu/kubeconfig").wait("node", machine.name, node_is_ready)


def test_a_machine_joins_with_sublet_node(terminal):
    (join,) = examples("docs/reference/node.md")
    with PrivateTenant() as tenant, Machine() as machine:
        invitation = " ".join(tenant.join_command())
        terminal.stand_ins = {
            "/var/lib/sublet-node": f"{machine.data_dir} '{EVICTION}'",
            **{
                rf"{flag} \S+": re.search(rf"{flag}[ =]\S+", invitation)[0]
                for flag in ("--server", "--token", "--ca-hash")
            },
        }
        terminal.start(join, machine)
        tenant.api.wait("node", "worker-1", node_is_ready)


def test_a_host_in_one_command(terminal):
    _serve, _invite, host = examples("docs/reference/private-nodes.md")
    with mocks.registry(address="127.0.0.1") as port:
        terminal.stand_ins = {
            r"host (up|pull|run|down)": rf"host \1 --data-dir {terminal.folder}/host",
            r"nginx:\S+": f"localhost:{port}/nginx:1",
        }
        try:
            assert re.search("node-1 +Ready", terminal.run(host))
        finally:
            terminal.run("sublet host down")
