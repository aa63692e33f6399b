"""NetworkPolicies on Debian's kernel, whose nftables are modules."""

from guest import patiently, patiently_equal, start

from harness import dig, make

SERVER = "echo hello >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"


def policy(name, **spec):
    return make.obj("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec)


def reaches(ns, client, host):
    return "hello" in ns.sh(client, f"timeout 8 wget -qO- http://{host}:8080 || true")


def test_policies_hold_for_pods_and_services_and_after_a_flush(guest, ns):
    ns.create(make.service("web", 8080))
    address = dig(start(ns, make.pod("web", SERVER, {"app": "web"})), "status.podIP")
    for name in ("friend", "stranger"):
        start(ns, make.pod(name, labels={"role": name}))
    patiently(lambda: reaches(ns, "stranger", "web"))

    def table():
        return {
            client: [reaches(ns, client, host) for host in (address, "web")]
            for client in ("friend", "stranger")
        }

    friends = [{"from": [{"podSelector": {"matchLabels": {"role": "friend"}}}]}]
    ns.create(policy("friends", podSelector={"matchLabels": {"app": "web"}}, ingress=friends))
    want = {"friend": [True, True], "stranger": [False, False]}
    patiently_equal(table, want)

    guest.sudo("nft delete table inet sublet_policies")
    patiently_equal(table, want)

    ns.create(policy("shut-in", podSelector={}, policyTypes=["Egress"]))
    patiently(lambda: not reaches(ns, "friend", address))
