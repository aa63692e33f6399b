"""Service accounts and the root CA."""

from differential.scenario import scenario
from harness import dig

ROOT_CA = "kube-root-ca.crt"


def holds_own_ca(ns):
    return lambda config_map: config_map["data"] == {"ca.crt": ns.connection.ca}


def without_ca(obj):
    """Each tenant has its own."""
    obj.get("data", {}).pop("ca.crt", None)


@scenario("serviceaccounts configmaps", adjust=without_ca, ci=True)
def a_namespace_gets_an_account_and_the_root_ca(ns):
    ns.wait("configmap", ROOT_CA, holds_own_ca(ns))


@scenario("serviceaccounts configmaps", adjust=without_ca)
def the_account_and_the_root_ca_come_back(ns):
    for kind, name in [("serviceaccount", "default"), ("configmap", ROOT_CA)]:
        uid = dig(ns.wait(kind, name), "metadata.uid")
        ns.delete(kind, name)
        ns.wait(kind, name, lambda obj, uid=uid: dig(obj, "metadata.uid") != uid)
    edit = {"metadata": {"labels": {"mine": "1"}}, "data": {"ca.crt": "x", "more": "y"}}
    ns.patch("configmap", ROOT_CA, edit)
    ns.wait("configmap", ROOT_CA, holds_own_ca(ns))
