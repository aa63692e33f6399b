"""Hosts with other service ranges than the lab's. Each is a bare API server inside the lab."""

import contextlib
import ipaddress
import subprocess

import pytest

from harness import Api, dig, eventually, lab, make
from harness.api import unique_name

V4, V6, MORE = "172.20.0.0/28", "fd00:20::/112", "172.21.0.0/16"


@contextlib.contextmanager
def bare_host(folder, ranges):
    name, port, pki = unique_name("host"), lab.free_port(), lab.folder() / "pki"
    flags = {
        "etcd-servers": lab.etcd(),
        "etcd-prefix": "/" + name,
        "secure-port": port,
        "advertise-address": lab.NODE_IP,
        "service-cluster-ip-range": ranges,
        "service-node-port-range": "20000-20999",
        "authorization-mode": "RBAC",
        "client-ca-file": pki / "ca.crt",
        "tls-cert-file": pki / "server.crt",
        "tls-private-key-file": pki / "server.key",
        "service-account-key-file": pki / "sa.key",
        "service-account-signing-key-file": pki / "sa.key",
        "service-account-issuer": "https://" + name,
    }
    command = [
        lab.kube_bin(lab.NEWEST) / "kube-apiserver",
        *(f"--{k}={v}" for k, v in flags.items()),
    ]
    kubeconfig = folder / name
    kubeconfig.write_text(lab.host().kubeconfig.read_text().replace(":16443", f":{port}"))
    with subprocess.Popen(lab.dies_with_us(command), stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: Api(kubeconfig).get("service", "kubernetes"))
            yield Api(kubeconfig)
        finally:
            process.kill()


def role_only(host, tenant):
    host = host.within(tenant.host.namespace)
    host.create(make.obj("v1", "Namespace", host.namespace))
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    for obj in make.role_for("serve", host.namespace, [everything]):
        host.create(obj)
    return host.write_kubeconfig(tenant.folder / "role-only", "serve")


def within(service, *ranges):
    addresses = map(ipaddress.ip_address, dig(service, "spec.clusterIPs", []))
    found = [
        [str(net) for net in map(ipaddress.ip_network, ranges) if ip in net] for ip in addresses
    ]
    return found == [[each] for each in ranges]


@pytest.mark.parametrize("rights", [pytest.param("role", marks=pytest.mark.ci), "cluster"])
def test_a_tenant_moves_to_a_host_with_two_families(new_tenant, tmp_path, version, rights):
    tenant = new_tenant(version)
    api = tenant.api
    old = api.create(make.service("old", type="NodePort"))
    tenant.stop()

    with bare_host(tmp_path, f"{V4},{V6}") as host:
        tenant.host_kubeconfig = role_only(host, tenant) if rights == "role" else host.kubeconfig
        tenant.host, lab_host = host.within(tenant.host.namespace), tenant.host
        try:
            tenant.start()
            moved = api.wait("service", "old", lambda service: within(service, V4))
            assert moved["metadata"]["uid"] == old["metadata"]["uid"]
            assert 20000 <= moved["spec"]["ports"][0]["nodePort"] < 21000
            assert within(api.get("service", "kubernetes"), V4)
            check_families(tenant)
            if rights == "cluster" and version >= "1.33":
                check_second_range(tenant, host)
            tenant.assert_quiet(2)
            tenant.stop()
        finally:
            tenant.host = lab_host


def check_families(tenant):
    api = tenant.api
    both = api.create(make.service("both", ipFamilyPolicy="RequireDualStack"))
    six = api.create(make.service("six", ipFamilies=["IPv6"]))
    grown = api.patch("service", "six", {"spec": {"ipFamilyPolicy": "PreferDualStack"}})
    shrunk = api.patch("service", "both", {"spec": {"ipFamilyPolicy": "SingleStack"}})
    assert within(both, V4, V6) and within(six, V6) and within(grown, V6, V4) and within(shrunk, V4)
    for name, service in ("six", grown), ("both", shrunk):
        copy = tenant.host_object("services", "default", name)
        assert copy["spec"]["clusterIPs"] == service["spec"]["clusterIPs"]


def check_second_range(tenant, host):
    host.create(make.obj("networking.k8s.io/v1", "ServiceCIDR", "more", spec={"cidrs": [MORE]}))
    eventually(
        lambda: any(MORE in each["spec"]["cidrs"] for each in tenant.api.list("servicecidrs"))
    )
    made = [tenant.api.create(make.service(f"s{number}")) for number in range(16)]
    assert any(within(service, MORE) for service in made)
