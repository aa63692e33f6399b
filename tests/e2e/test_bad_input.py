"""`sublet serve` answers bad input with one line, a non-zero exit, and no change."""

import json
import socket
import subprocess

import pytest
import yaml

from harness import eventually, lab, make
from harness.connection import write_kubeconfig
from harness.failure import fails, files_in

pytestmark = pytest.mark.ci

OWN = ["get", "list", "watch", "create", "patch", "delete"]


@pytest.fixture
def idle(new_tenant):
    """A tenant that has never been started."""
    return new_tenant(start=False)


def refused(tenant, *flags, code=1):
    """The one line, after checking that neither the folder nor the host has changed."""

    def state():
        return files_in(tenant.data_dir), bool(tenant.host.find("namespace", tenant.host.namespace))

    before = state()
    line = fails([*tenant.command(), *flags], code)
    assert state() == before
    return line


def give_identity(tenant, **changes):
    identity = {"format": 1, "name": tenant.name, "hostNamespace": tenant.host.namespace}
    tenant.data_dir.mkdir()
    (tenant.data_dir / "tenant.json").write_text(json.dumps(identity | changes))


def limited_kubeconfig(tenant, api, rules):
    for obj in make.role_for("limited", api.namespace, rules):
        api.create(obj)
    return api.write_kubeconfig(tenant.folder / "limited", "limited")


@pytest.fixture
def silent_port():
    """The address of a port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize(
    ("flag", "says"),
    [
        ("--nmae=x", "unknown flag --nmae"),
        ("--name", "--name needs a value"),
        ("--name=Blue", "--name must be at most 56 lower-case letters"),
        ("--name=a\nb", 'not "a\\nb"'),
        ("--host-namespace=../x", "--host-namespace must be"),
        ("--listen=8443", "--listen must be an IP address and a port"),
        ("--health-listen=127.0.0.1:70000", "--health-listen must be"),
        ("--advertise-address=0.0.0.0", "--advertise-address must be one IP address"),
        ("--controllers=none", "--controllers must be"),
        ("--etcd-servers=127.0.0.1:2379", "--etcd-servers must be URLs"),
        ("--sleep-after=soon", "--sleep-after must be a duration"),
        ("--sleep-after=-1m", "--sleep-after must be a duration"),
        ("--log-level=loud", "--log-level must be debug, info, warn or error"),
        ("--kube-version=1.32", "--kube-bin or --kube-version, not both"),
        ("extra", 'unexpected argument "extra"'),
    ],
)
def test_a_wrong_flag(idle, flag, says):
    line = refused(idle, flag, code=2)
    assert says in line
    assert line.endswith("see 'sublet serve --help'")


def test_a_wrong_command_line():
    assert 'unknown command "sevre"' in fails([lab.program(), "sevre"], 2)
    assert "--name is required" in fails([lab.program(), "serve"], 2)


def test_help_and_version_go_to_stdout():
    def output(*args):
        return subprocess.check_output([lab.program(), *args], text=True)

    assert "serve" in output("--help")
    assert "Example:" in output("serve", "--help")
    assert output("help", "serve") == output("serve", "-h")
    assert output("version").startswith("sublet 0.")


def test_a_config_with_an_unknown_key(idle):
    path = idle.folder / "wrong.yaml"
    path.write_text("dns:\n  zoen: x\n")
    line = refused(idle, f"--config={path}")
    assert "line 2" in line and "zoen" in line


@pytest.mark.parametrize(
    ("text", "says"),
    [(None, "No such file"), ("clusters: [", "line"), ("just words", "is not a kubeconfig")],
)
def test_a_broken_kubeconfig(idle, text, says):
    path = idle.folder / "broken"
    if text:
        path.write_text(text)
    line = refused(idle, f"--host-kubeconfig={path}")
    assert says in line and str(path) in line


def test_an_unknown_context(idle):
    assert 'no context is named "staging"' in refused(idle, "--host-context=staging")


def test_an_unreachable_host(idle):
    server = f"https://127.0.0.1:{lab.free_port()}"
    idle.host_kubeconfig = write_kubeconfig(idle.folder / "host", server, None, "token")
    line = refused(idle)
    assert "cannot reach the host" in line and "127.0.0.1" in line and "check" in line


def test_a_host_that_never_answers(idle, silent_port):
    idle.host_kubeconfig = write_kubeconfig(
        idle.folder / "host", f"https://{silent_port}", None, "t"
    )
    assert "cannot reach the host" in refused(idle)


def test_a_host_that_is_no_api_server(idle):
    idle.host_kubeconfig = write_kubeconfig(idle.folder / "host", lab.etcd(), None, "token")
    assert "is no Kubernetes API server" in refused(idle)


def test_a_host_whose_certificate_is_not_trusted(idle, host):
    idle.host_kubeconfig = write_kubeconfig(idle.folder / "host", host.connection.server, None, "t")
    assert "certificate" in refused(idle)


def test_wrong_credentials(idle, host):
    link = host.connection
    idle.host_kubeconfig = write_kubeconfig(idle.folder / "host", link.server, link.ca, "expired-1")
    line = refused(idle)
    assert "does not accept sublet's credentials" in line and "expired-1" not in line


def test_no_credentials(idle, host):
    config = yaml.safe_load(host.kubeconfig.read_text())
    config["users"][0]["user"] = {}
    idle.host_kubeconfig = idle.folder / "host"
    idle.host_kubeconfig.write_text(yaml.safe_dump(config))
    for _ in range(40):  # the host hangs up on such a client, at a moment that varies
        assert "does not accept sublet's credentials" in refused(idle)


def test_missing_rights(idle, host_ns):
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "events", "pods"], "verbs": OWN},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "watch", "create", "patch"]},
    ]
    idle.host_kubeconfig = limited_kubeconfig(idle, host_ns, rules)
    flag = f"--host-namespace={host_ns.namespace}"

    def names_what_is_missing():  # the Role takes a moment to count
        line = refused(idle, flag)
        assert "pods/status (patch)" in line and "secrets (list delete)" in line
        assert "configmaps" not in line and "grant them with a Role" in line
        return True

    eventually(names_what_is_missing, timeout=30)

    give_identity(idle, hostNamespace=host_ns.namespace)
    assert "secrets (list)" in refused(idle, flag)


def test_a_missing_namespace_that_may_not_be_created(idle, host_ns):
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}
    _, role, binding = make.role_for("limited", host_ns.namespace, [rule])
    binding["roleRef"] |= {"kind": "ClusterRole", "name": idle.name}
    idle.host_kubeconfig = limited_kubeconfig(idle, host_ns, [])
    uid = host_ns.get("namespace", host_ns.namespace)["metadata"]["uid"]
    owner = {"name": host_ns.namespace, "uid": uid}
    metadata = {
        "name": idle.name,
        "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", **owner}],
    }
    for obj in role, binding:
        host_ns.create(obj | {"kind": "Cluster" + obj["kind"], "metadata": metadata})
    eventually(lambda: "does not exist, and sublet may not create it" in refused(idle), timeout=30)


def test_a_namespace_that_is_being_deleted(idle, host):
    host.new_namespace(idle.host.namespace)
    idle.host.create(make.configmap("hold", {}))
    idle.host.patch("configmap", "hold", {"metadata": {"finalizers": ["example.com/hold"]}})
    try:
        idle.host.drop_namespace()
        assert "is being deleted; wait" in refused(idle)
    finally:
        idle.host.patch("configmap", "hold", {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("flag", ["--listen", "--health-listen"])
def test_a_port_in_use(idle, silent_port, flag):
    line = refused(idle, f"{flag}={silent_port}")
    assert f"{silent_port}: Address already in use; choose another address with {flag}" in line


def test_a_locked_folder(idle, silent_port):
    """Its holder is a sublet that still waits for its host."""
    give_identity(idle)
    slow = write_kubeconfig(idle.folder / "host", f"https://{silent_port}", None, "token")
    idle.flags = [f"--host-kubeconfig={slow}"]
    idle.start(wait=False)
    eventually(lambda: not socket.create_connection((lab.NODE_IP, idle.port)).close())
    assert "is locked by another sublet; stop that one" in refused(idle)
    idle.stop()


@pytest.mark.parametrize(
    ("identity", "says"),
    [
        ({"name": "green"}, "belongs to tenant green; use that --name"),
        ({"format": 99}, "written by a newer sublet; upgrade"),
        ({"name": None}, "tenant.json is damaged; restore it"),
    ],
)
def test_a_folder_that_is_not_this_tenants(idle, identity, says):
    give_identity(idle, **identity)
    assert says in refused(idle)


def test_another_host_namespace_than_before(idle):
    give_identity(idle)
    assert f"host namespace {idle.host.namespace}" in refused(idle, "--host-namespace=other")


def test_a_folder_with_somebodys_own_kubeconfig(idle):
    idle.data_dir.mkdir()
    (idle.data_dir / "kubeconfig").write_text("mine")
    assert "choose another --data-dir" in refused(idle)


def test_a_folder_that_is_a_file(idle):
    assert "Not a directory; choose another" in refused(idle, f"--data-dir={idle.log_path}")


def test_a_folder_without_the_programs(idle):
    line = refused(idle, f"--kube-bin={idle.folder}")
    assert "kube-apiserver: No such file or directory; correct --kube-bin" in line


def test_an_older_kubernetes_than_before(idle):
    give_identity(idle, kubeVersion="1.34.3")
    idle.version = "1.32"
    assert "use 1.34 or later" in refused(idle)


@pytest.mark.parametrize(
    ("section", "program"),
    [("apiServer", "kube-apiserver"), ("controllerManager", "kube-controller-manager")],
)
def test_a_child_that_rejects_its_flags(idle, section, program):
    idle.controllers = "upstream"
    idle.config = {section: {"extraArgs": ["--no-such-flag=1"]}}
    line = fails(idle.command())
    assert line.startswith(f"sublet: {program} exited")
    assert f"unknown flag: --no-such-flag; check {section}.extraArgs" in line
    assert not idle.kubeconfig.exists()


def test_an_unreachable_etcd(idle):
    line = fails([*idle.command(), f"--etcd-servers=http://127.0.0.1:{lab.free_port()}"])
    assert "check that etcd answers at --etcd-servers" in line
