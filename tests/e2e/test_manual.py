"""Runs the manual's shell examples as they are written, but for addresses and image names."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest

from harness import Api, addons, dig, eventually, kinds, lab, make, mocks
from harness.fleet import KIND, helm, wait_for
from harness.machine import EVICTION, Machine
from harness.private import RANGES, PrivateTenant, fit_kubelet_to, node_is_ready
from harness.replicas import EtcdCluster
from harness.verbs import PodTenant
from s3 import S3Server

NOT_RUN = {
    "docs/internals/testing.md": "it starts these tests",
    "docs/reference/diagnostics.md": "it shows a cluster with write loops; test_churn.py makes one",
    "docs/reference/sleep.md": "it shows an attached operator; test_sleep.py attaches clients",
}
REGISTRY_IMAGE = r"registry\.example\.com/sublet:[\d.]+"


def examples(page):
    """Callers unpack the list, so that a new example fails a test until one runs it."""
    blocks = re.findall(
        r"^ *```(?:sh|console)\n(.*?)^ *```", (lab.ROOT / page).read_text(), re.M | re.S
    )
    return [textwrap.dedent(block) for block in blocks]


def words(text):
    """Without what differs between runs: progress, ages, versions and generated names."""
    text = re.sub("(?m)^(waiting|starting|stopping|removing) .*", "", text)
    return {word for word in text.split() if not re.search(r"\d|web-", word)}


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

    def replay(self, session):
        """Runs a `console` example. Each command must print the words that the page shows."""
        __tracebackhide__ = True
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.M):
            printed = self.run(command)
            assert words(shown) <= words(printed), f"{command}\n{printed}"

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
    terminal.stand_ins["(create blue) (--image)"] = rf"\1 --kube-version={lab.NEWEST} \2"
    terminal.stand_ins[rf"(?<![\d.]){re.escape(lab.DEFAULT)}\b"] = lab.NEWEST
    with PodTenant(pod_images.sublet, "blue") as tenant:
        yield tenant


@pytest.mark.ci
def test_every_page_with_examples_has_a_test():
    paths = [*lab.ROOT.glob("*.md"), *lab.ROOT.glob("docs/**/*.md")]
    pages = [str(path.relative_to(lab.ROOT)) for path in paths]
    tested = set(re.findall(r'examples\("(.*?\.md)"\)', Path(__file__).read_text()))
    assert set(filter(examples, pages)) == tested | set(NOT_RUN)


@pytest.mark.ci
def test_getting_started(terminal, blue):
    _install, *sessions = examples("docs/getting-started.md")
    terminal.replay("".join(sessions))
    assert not blue.listed()


@pytest.mark.ci
def test_other_pages_quote_getting_started():
    session, _demo_and_tests = examples("README.md")
    (delete,) = examples("docs/how-to/delete.md")
    tutorial = "".join(examples("docs/getting-started.md")).splitlines()
    assert set(f"{session}$ {delete}".splitlines()) <= set(tutorial)


def test_the_demo(terminal):
    _session, demo_and_tests = examples("README.md")
    terminal.variables["SUBLET_DEMO"] = str(terminal.folder / "demo")
    terminal.stand_ins = {"make test .*": "", r"(?m)^make": f"make -C {lab.ROOT}"}
    try:
        assert "successfully rolled out" in terminal.run(demo_and_tests)
    finally:
        terminal.run("make demo-down")
    assert not (terminal.folder / "demo").exists()


def test_installing(terminal):
    build, push, load = examples("docs/how-to/install.md")
    first_step, *_sessions = examples("docs/getting-started.md")
    terminal.stand_ins = {
        "make image": f"make -C {lab.ROOT} image CROSS=no",
        "make install": f"make -C {lab.ROOT} install DESTDIR={terminal.folder}",
        "build/": f"{lab.ROOT}/build/",
        r"docker://\S+": "oci:pushed",
    }
    assert build in first_step and push in first_step
    assert "localhost/sublet" in terminal.run(first_step + load)
    assert (terminal.folder / "pushed/index.json").exists()
    assert (terminal.folder / "usr/local/bin/sublet").exists()


def test_access_is_granted_and_revoked(terminal, blue, host):
    (grant,) = examples("docs/how-to/grant-connect.md")
    revoke, overlap, keys = examples("docs/how-to/revoke-access.md")
    terminal.stand_ins["--group=developers"] = "--serviceaccount=sublet-blue:ann"
    blue.create("--expose=NodePort")
    blue.host.create(make.obj("v1", "ServiceAccount", "ann"))
    ann = blue.host.write_kubeconfig(terminal.folder / "ann", "ann")

    terminal.run(grant)
    whoami = f"KUBECONFIG={ann} sublet connect blue -- kubectl auth whoami"
    eventually(lambda: "host:system:serviceaccount:sublet-blue:ann" in terminal.run(whoami))

    terminal.run("sublet connect blue --admin --print > copy.yaml")
    assert "no longer work" in terminal.run(revoke)
    assert "Unauthorized" in terminal.run("! kubectl --kubeconfig copy.yaml get --raw /api -v=6")
    assert "credentials work until" in terminal.run(overlap)
    assert "authorities work until" in terminal.run(keys)


def test_a_tenant_from_day_to_day(terminal, blue, pod_images):
    """One tenant serves all of these pages, since making one takes longest."""
    write_settings, apply_settings = examples("docs/how-to/change-settings.md")
    (expose,) = examples("docs/how-to/expose.md")
    one_command, context, kubeconfig = examples("docs/how-to/connect.md")
    grant, use = examples("docs/how-to/give-access.md")
    (encrypt_again,) = examples("docs/reference/security.md")
    (find_copies,) = examples("docs/reference/sync.md")
    look, why, log = examples("docs/how-to/troubleshoot.md")
    snapshot, restore, bring_back = examples("docs/how-to/back-up.md")
    upgrade, go_back = examples("docs/how-to/upgrade.md")
    label, select, upgrade_many = examples("docs/how-to/manage-many.md")
    own_log, api_log, audit_log = examples("docs/how-to/read-logs.md")
    pause, resume = examples("docs/how-to/pause.md")
    pod_images.apiserver("1.33")
    older = rf"\1 --kube-version=1.33 --image={pod_images.sublet}"
    terminal.stand_ins["(create blue -f .*)"] = older

    terminal.run(write_settings + apply_settings + expose)
    shop = blue.api().new_namespace("shop")
    shop.create(make.pod("till"))
    shop.create(make.configmap("settings", {}))
    shop.create(make.secret("key", {"key": "1"}))
    misspelt = {"envFrom": [{"configMapRef": {"name": "setings"}}]}
    shop.create(make.deployment("web", replicas=3, pod={"main": misspelt}))

    eventually(lambda: "shop" in terminal.run(one_command), "kube-proxy to open the node port")
    assert "shop" in terminal.run(context)
    terminal.run(kubeconfig + grant)
    assert "till" in terminal.run(use)
    assert "kube-system" in terminal.run("kubectl --kubeconfig team.yaml get namespaces")
    assert "replaced" in terminal.run(f"export KUBECONFIG=blue.yaml\n{encrypt_again}")
    assert re.search(r"till +till-shop-", terminal.run(find_copies))

    def listed_after(script):
        return re.findall(r"^blue +sublet-blue .*", terminal.run(script + look), re.M)[-1]

    assert " awake " in listed_after("")
    eventually(lambda: terminal.replay(why) or True)
    assert terminal.run(log) and terminal.run(own_log) and terminal.run(api_log)

    terminal.run(snapshot)
    shop.create(make.configmap("later", {}))
    terminal.run(restore)
    assert not shop.find("configmap", "later")
    assert " awake " in listed_after(bring_back)
    assert " 1.34" in listed_after(upgrade)
    assert " 1.33" in listed_after(go_back)
    assert re.search(r"^blue .* shop@example.com ", terminal.run(label + select), re.M)
    assert " 1.34" in listed_after(upgrade_many)
    assert " paused " in listed_after(pause)
    assert " awake " in listed_after(resume)
    eventually(lambda: '"verb":"create"' in terminal.run(audit_log), "the node port to reopen")


def test_backing_up_on_a_schedule(terminal, blue, host):
    *set_up, look, prune, bring_back = examples("docs/how-to/schedule-backups.md")
    with S3Server(lab.NODE_IP) as server, contextlib.ExitStack() as cleanup:
        cleanup.callback(host.delete, "namespace", "backups", missing_ok=True)
        cleanup.callback(host.delete, "volumesnapshotclass", "backups", missing_ok=True)
        server.bucket("backups")
        terminal.variables |= server.variables
        terminal.stand_ins |= {
            "(blue -f .*)": rf"\1 --kube-version={lab.NEWEST} --image={blue.image}",
            r"https://s3\.example\.com": server.url,
            r"ebs\.csi\.aws\.com": addons.DRIVER,
        }
        terminal.run("".join(set_up))
        blue.api().create(make.configmap("kept", {}))
        assert re.search(r"state +yes +\w+ +s3://backups/prod/", terminal.run(look + prune))
        host.delete("namespace", "sublet-blue")
        host.wait_gone("namespace", "sublet-blue")
        assert "restored tenant blue" in terminal.run(bring_back)
        eventually(lambda: blue.api().get("configmap", "kept"))
        blue.run("backups", "--now")


def test_recovering_a_volume(terminal, lab_addons, tenant):
    keep, look, release, bind = examples("docs/how-to/recover-volume.md")
    ns = tenant.api.within("default")
    ns.create(kinds.claim("data"))
    ns.create(kinds.pod_with_claim("write", "data", "echo kept >/data/file"))
    ns.wait_phase("write", "Succeeded")
    volume = dig(ns.wait("pvc", "data", kinds.is_bound), "spec.volumeName")
    terminal.variables["KUBECONFIG"] = str(tenant.api.kubeconfig)
    terminal.stand_ins = {"VOLUME": volume, "CLASS": addons.FAST}

    terminal.run(f"{keep}kubectl delete pod/write pvc/data")
    eventually(lambda: re.search(f"{volume} .* Released +default/data", terminal.run(look)))
    terminal.run(release + bind)
    ns.create(kinds.pod_with_claim("read", "recovered", "grep kept /data/file"))
    ns.wait_phase("read", "Succeeded")
    terminal.run(f"kubectl delete pod/read pvc/recovered; kubectl delete pv {volume}")


def test_the_charts(terminal, blue, host):
    install, connect = examples("docs/how-to/use-helm.md")
    manager, virtual_cluster = examples("docs/how-to/run-manager.md")
    assert "kube-system" in terminal.run(install + connect)
    helm("uninstall", "blue", "-n", "sublet-blue")
    with lab.exclusive("manager"):
        try:
            assert re.search(r"^blue .*Running", terminal.run(manager + virtual_cluster), re.M)
        finally:
            host.within("default").delete(KIND, "blue", missing_ok=True)
            host.within("default").wait_gone(KIND, "blue")
            helm("uninstall", "sublet", "-n", "sublet-system", "--ignore-not-found")


def test_starting_with_manifests(terminal, blue):
    write, create, change = examples("docs/how-to/apply-manifests.md")
    assert re.search(r"pods: \d+/10.*configmap/greeting", terminal.run(write + create), re.S)
    shop, pod = blue.api().within("shop"), blue.pod()["metadata"]["uid"]
    shop.delete("configmap", "greeting")
    terminal.run(change)
    assert dig(shop.get("resourcequota", "pods"), "spec.hard.pods") == "20"

    base = terminal.folder / "base.yaml"
    base.write_text(base.read_text().replace("hard", "hart"))
    refusal = blue.refused("create", "--manifests", base)
    assert re.search(r"manifest base: ResourceQuota shop/pods: .*unknown field .spec.hart", refusal)
    assert "ManifestsFailed" in [problem["reason"] for problem in blue.listed()["problems"]]
    blue.run("create", "--manifests=", "--manifests-once", terminal.folder / "samples.yaml")
    assert list(dig(blue.stored_settings(), "config.manifests")) == ["samples"]
    blue.run("create", "--manifests=")
    assert not dig(blue.stored_settings(), "config.manifests")
    assert shop.get("resourcequota", "pods") and not shop.find("configmap", "greeting")
    assert blue.pod()["metadata"]["uid"] == pod and not blue.listed()["problems"]


def test_templates_and_a_pool(terminal, blue, host):
    offer, use = examples("docs/how-to/offer-templates.md")
    keep, fill, take, empty = examples("docs/how-to/keep-a-pool.md")
    terminal.stand_ins["(-f templates.yaml)"] = (
        rf"\1 --set-string defaults.kubeVersion={lab.NEWEST}"
    )
    team, home = host.within("default"), host.within("sublet-system")
    with lab.exclusive("manager"):
        try:
            assert re.search("^tests ", terminal.run(offer + use), re.M)
            team.patch(KIND, "blue", {"spec": {"sleepAfter": "9h"}})
            assert "ci fixes sleepAfter" in wait_for(team, "blue", "Error")["message"]
            team.delete(KIND, "blue")

            terminal.run(keep)
            (spare,) = (each["metadata"]["name"] for each in eventually(lambda: home.list(KIND)))
            terminal.run(fill)
            tenant = host.within(wait_for(home, spare, "Running")["clusterNamespace"])
            pod = tenant.get("pod", "sublet-0")["metadata"]["uid"]
            assert re.search(rf"^tests .*^{spare}$", terminal.run(take), re.M | re.S)
            assert tenant.get("pod", "sublet-0")["metadata"]["uid"] == pod
            home.wait_gone(KIND, spare)
            eventually(lambda: len(home.list(KIND)) == 1)
        finally:
            for name in "blue", "run-42":
                team.delete(KIND, name, missing_ok=True)
            try:
                terminal.run(empty)
                eventually(lambda: not team.list(KIND) + home.list(KIND), timeout=300)
            finally:
                helm("uninstall", "sublet", "-n", "sublet-system", "--ignore-not-found")


def test_moving_from_vcluster(terminal, blue):
    write, convert, create = examples("docs/how-to/leave-vcluster.md")
    terminal.run(write)
    terminal.replay(convert)
    terminal.run(create)
    assert dig(blue.host.get("pvc", "sublet"), "spec.resources.requests.storage") == "5Gi"
    assert dig(blue.host.get("resourcequota", "sublet"), "spec.hard.pods") == "50"


def test_one_address_for_all(terminal, blue, host):
    install, create, check = examples("docs/how-to/share-one-address.md")
    with lab.exclusive("manager"):
        try:
            terminal.run(install + create)
            service = host.within("sublet-system").get("service", "sublet-router")
            terminal.stand_ins["ADDRESS"] = service["spec"]["clusterIP"]
            eventually(lambda: "kube-system" in terminal.run(check))
        finally:
            helm("uninstall", "sublet", "-n", "sublet-system", "--ignore-not-found")


def test_serving_by_hand_and_snapshots(terminal):
    # The second needs a running systemd; test_package.py runs the unit's command.
    serve, _under_systemd = examples("docs/how-to/serve.md")
    (snapshots,) = examples("docs/reference/storage.md")
    terminal.stand_ins = {"http://127.0.0.1:2379": lab.etcd()}
    assert "kube-system" in terminal.run(serve)
    terminal.end_jobs()
    terminal.run(snapshots)
    assert (terminal.folder / "green/state.db").exists()


def test_replicas(terminal):
    (serve,) = examples("docs/how-to/run-replicas.md")
    (admit,) = examples("docs/how-to/share-etcd.md")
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
    serve, here, there = examples("docs/how-to/add-nodes.md")
    (terminal.folder / "lab.yaml").write_text(f"privateNodes: {RANGES}\ndns: {{resolvers: []}}")
    terminal.stand_ins = {r"192\.0\.2\.10": f"{lab.NODE_IP} --config lab.yaml"}
    assert re.search("^sublet node ", terminal.run(serve), re.M)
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
    (host,) = examples("docs/how-to/run-local-host.md")
    with mocks.registry(address="127.0.0.1") as port:
        terminal.stand_ins = {
            r"host (up|pull|run|down)": rf"host \1 --data-dir {terminal.folder}/host",
            r"nginx:\S+": f"localhost:{port}/nginx:1",
        }
        try:
            assert re.search("node-1 +Ready", terminal.run(host))
        finally:
            terminal.run("sublet host down")
