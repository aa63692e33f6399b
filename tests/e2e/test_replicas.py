"""Three replicas on a three-member etcd, as docs/how-to/run-replicas.md describes them."""

import contextlib
import http.client
import itertools
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from harness import ApiError, dig, eventually, eventually_equal, lab, make, network
from harness.proxy import HostProxy, status
from harness.replicas import EtcdCluster, leader_of

CONFIG = {"apiServer": {"encryptSecrets": True}}


def sublet(*args):
    return subprocess.run([lab.program(), *args], capture_output=True, text=True)


@pytest.fixture(scope="module")
def etcd():
    with EtcdCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def host_link(tmp_path_factory):
    with HostProxy(tmp_path_factory.mktemp("link")) as link:
        yield link


@pytest.fixture(scope="module")
def moved(etcd, host_link, module_tenant):
    """A tenant that began on SQLite. Its first replica reaches the host through `host_link`."""
    first = module_tenant(config=CONFIG, host_kubeconfig=host_link.kubeconfig)
    first.api.create(network.serving_pod("web"))
    first.api.create(network.web_service())
    first.api.create(make.secret("password", {"word": "swordfish"}))
    first.api.wait_ready("web")
    before = SimpleNamespace(pod=first.host_pod("default", "web"), ca=first.api.connection.ca)

    file, flags = first.folder / "move.tar.zst", etcd.admit(first.name)
    first.stop()
    for verb in ["snapshot"], ["restore", *flags]:
        done = sublet(*verb, f"--data-dir={first.data_dir}", file)
        assert done.returncode == 0, done.stderr
    first.flags = [*flags, "--replicated", "--sleep-after=1s"]
    first.start()
    others = [
        module_tenant(name=first.name, config=CONFIG, flags=first.flags, start=False)
        for _ in range(2)
    ]
    for other in others:
        other.start(wait=False)
    yield SimpleNamespace(
        before=before, replicas=[first, *(other.wait_ready() for other in others)]
    )
    for replica in first, *others:
        replica.stop()


@pytest.fixture
def replicas(moved):
    for replica in moved.replicas:
        if not replica.process:
            replica.start()
    return moved.replicas


def front(replica):
    """The ports behind the host's Service, for each process."""
    slices = replica.host.list(
        "endpointslices", labelSelector="endpointslice.kubernetes.io/managed-by=sublet.dev"
    )
    ports = [{port["name"]: port["port"] for port in each["ports"]} for each in slices]
    return {each["https"]: each["dns"] for each in ports}


def expect_front(replicas):
    running = [replica for replica in replicas if replica.process]
    eventually_equal(lambda: set(front(running[0])), {replica.port for replica in running})


def gated(name):
    return make.pod(name, schedulingGates=make.GATED)


def test_a_tenant_moved_from_sqlite_keeps_its_pods_keys_and_secrets(moved, replicas):
    for replica in replicas:
        assert replica.api.connection.ca == moved.before.ca
        assert dig(replica.api.get("secret", "password"), "data.word") == "c3dvcmRmaXNo"
    after = replicas[0].host_pod("default", "web")
    assert after["metadata"]["uid"] == moved.before.pod["metadata"]["uid"]
    assert dig(after, "status.containerStatuses")[0]["restartCount"] == 0


def test_every_replica_serves_api_dns_streams_and_the_webhook(replicas, new_namespace):
    expect_front(replicas)
    ns, dns_ports = new_namespace(replicas[0].api), front(replicas[0])
    token = ns.token("default")
    for number, replica in enumerate(replicas):
        view, name = replica.api.within(ns.namespace), f"made-by-{number}"
        address = dig(view.create(make.service(name)), "spec.clusterIP")
        assert dig(replica.host_object("services", ns.namespace, name), "spec.clusterIP") == address
        for port in dns_ports.values():
            full = f"{name}.{ns.namespace}.svc.cluster.local"
            eventually_equal(lambda: network.look_up(lab.NODE_IP, full, port=port), [address])  # noqa: B023
        if number:  # the first reaches the host through a proxy that carries no streams
            assert replica.api.sh("web", "cat /tmp/index.html") == "web"
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
        assert view.create(review | {"spec": {"token": token}})["status"]["authenticated"]
        assert replica.status()["reason"] == "it is one of several replicas"


def test_only_the_leader_writes_and_at_rest_only_leases(replicas):
    leader = leader_of(replicas)
    followers = [replica for replica in replicas if replica is not leader]
    counted = [replica.metrics("sublet_writes_total") for replica in followers]
    followers[0].api.create(make.deployment("idle", 3, pod={"schedulingGates": make.GATED}))
    eventually_equal(lambda: len(leader.host_objects("pods", "default")), 4)
    followers[1].api.delete("deployment", "idle")
    eventually_equal(lambda: len(leader.host_objects("pods", "default")), 1)
    assert [replica.metrics("sublet_writes_total") for replica in followers] == counted

    def is_quiet():
        writes = leader.record_writes()
        time.sleep(5)
        assert {(side, write.resource) for side, write in writes.all()} == {("host", "leases")}
        return True

    eventually(is_quiet)


def test_the_keys_come_back_if_their_secret_is_deleted(replicas):
    host, name = replicas[0].host, f"sublet.{replicas[0].name}.keys"
    keys = host.get("secret", name)["data"]
    host.delete("secret", name)
    assert host.wait("secret", name)["data"] == keys


def test_a_replica_of_another_prefix_is_refused(replicas, module_tenant):
    flags = [*replicas[0].flags, "--etcd-prefix=/tenants/other"]
    stranger = module_tenant(name=replicas[0].name, flags=flags, start=False)
    done = subprocess.run(stranger.command(), capture_output=True, text=True)
    assert done.returncode == 1 and "not /tenants/other; check --etcd-prefix" in done.stderr


def test_etcd_keeps_a_tenant_to_its_prefix_and_a_snapshot_reads_it(etcd, replicas, tmp_path):
    name = replicas[0].name
    etcd.admit("neighbour")
    assert etcd.ctl(name, "get", "--prefix", "--keys-only", f"/tenants/{name}/pods/").stdout
    assert (
        "permission denied" in etcd.ctl("neighbour", "get", "--prefix", f"/tenants/{name}/").stderr
    )
    done = sublet("snapshot", f"--data-dir={replicas[2].data_dir}", tmp_path / "file")
    assert done.returncode == 0, done.stderr


def test_a_leader_that_is_cut_off_stops_before_another_starts(replicas, host_link):
    first, others = replicas[0], replicas[1:]
    while (leader := leader_of(replicas)) is not first:
        leader.stop()
    for other in others:
        if not other.process:
            other.start()
    host_link.answer = lambda request: "/leases" in request.path and status(503, "Unavailable")
    try:
        names = (f"cut-{number}" for number in itertools.count())

        def another_leads():
            others[0].api.create(gated(next(names)))
            return any(other.status()["replica"]["leads"] for other in others)

        eventually(another_leads)
        assert not first.status()["replica"]["leads"]
        sent = first.metrics("sublet_writes_total")
        others[0].api.create(gated("cut-last"))
        first.host_name("default", "cut-last")
        assert first.metrics("sublet_writes_total") == sent
        eventually_equal(lambda: set(front(first)), {other.port for other in others})
    finally:
        host_link.answer = lambda request: None
    expect_front(replicas)


def test_a_leader_that_was_frozen_writes_nothing_when_it_thaws(replicas):
    frozen = leader_of(replicas)
    others = [replica for replica in replicas if replica is not frozen]
    eventually(lambda: not any(frozen.metrics("sublet_queue_depth").values()))
    sent = frozen.metrics("sublet_writes_total")
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        others[0].api.create(gated("meanwhile"))
        others[0].host_name("default", "meanwhile")
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    expect_front(replicas)
    assert leader_of(replicas) in others
    assert frozen.metrics("sublet_writes_total") == sent


class Load(threading.Thread):
    """Makes pods and ConfigMaps through each replica in turn, and notes those acknowledged."""

    def __init__(self, views):
        super().__init__(daemon=True)
        self.views, self.acknowledged, self.over = views, [], threading.Event()

    def run(self):
        for number, view in enumerate(itertools.cycle(self.views)):
            if self.over.wait(0.1):
                return
            obj = gated(f"p{number}") if number % 4 == 0 else make.configmap(f"c{number}", {})
            with contextlib.suppress(ApiError, OSError, http.client.HTTPException):
                made = view.create(obj, timeout=5)
                self.acknowledged.append((made["kind"], made["metadata"]["uid"]))


def test_killing_the_leader_and_an_etcd_member_under_load_loses_nothing(
    etcd, replicas, new_namespace
):
    leader = leader_of(replicas)
    survivor = next(replica for replica in replicas if replica is not leader)
    ns = new_namespace(survivor.api)
    running = survivor.host_pod("default", "web")
    host_writes = survivor.record_writes()
    load = Load([replica.api.within(ns.namespace) for replica in replicas])
    load.start()
    try:
        eventually(lambda: len(load.acknowledged) > 40)
        member = etcd.leader()
        killed_at = time.monotonic()
        etcd.kill(member)
        leader.kill()
        eventually(lambda: ns.apply(gated("after"), timeout=3))
        survivor.host_name(ns.namespace, "after")
        pause = time.monotonic() - killed_at
        count = len(load.acknowledged)
        eventually(lambda: len(load.acknowledged) > count + 20)
    finally:
        load.over.set()
        load.join()
    print(f"sync resumed after {pause:.1f} s; {len(load.acknowledged)} writes were acknowledged")

    def uids(objects, path="metadata.uid"):
        return {dig(obj, path) for obj in objects}

    assert {uid for _, uid in load.acknowledged} <= uids(ns.list("pods") + ns.list("configmaps"))

    def copied():
        copies = survivor.host_objects("pods", ns.namespace)
        return sorted(copy["metadata"]["annotations"]["sublet.dev/uid"] for copy in copies)

    eventually(lambda: copied() == sorted(uids(ns.list("pods"))))
    assert not [write for write in host_writes.host("pods") if write.verb == "delete"]
    assert survivor.host_pod("default", "web")["status"] == running["status"]
    expect_front(replicas)
    assert pause < 20
    etcd.start(member)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--replicated", "give --etcd-servers"),
        ("--etcd-prefix=/a", "need --etcd-servers"),
        ("--etcd-servers=https://127.0.0.1:1 --etcd-prefix=/", "a path such as"),
        ("--etcd-servers=https://127.0.0.1:1 --etcd-prefix=/a/../b", "a path such as"),
        ("--etcd-servers=https://127.0.0.1:1 --etcd-certfile=c", "together"),
        ("--etcd-servers=http://127.0.0.1:1 --etcd-cafile=c", "https URLs"),
        ("--etcd-servers=https://127.0.0.1:1 --etcd-cafile=missing", "read --etcd-cafile missing"),
    ],
)
def test_bad_flags_get_one_line(flags, complaint, tmp_path):
    done = sublet(
        "serve", "--name=x", f"--data-dir={tmp_path}/data", "--host-kubeconfig=none", *flags.split()
    )
    assert done.returncode and complaint in done.stderr.splitlines()[0]
    assert not (tmp_path / "data").exists()
