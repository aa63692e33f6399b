"""Ordinary pods and Services that a copy on the host could get wrong."""

import pytest

from harness import dig, eventually_equal, make
from harness.api import ApiError
from parity.case import case
from parity.cases_pods import mounting, output


@case()
def a_token_is_the_users_whatever_the_volumes_mode(ns):
    sources = [{"serviceAccountToken": {"path": "t"}}]
    volume = mounting({"projected": {"defaultMode": 0o400, "sources": sources}})
    script = "cut -c 1-2 /v/t"
    assert output(ns, "user", script, securityContext={"runAsUser": 1000}, **volume) == "ey\n"
    grouped = {"runAsUser": 1000, "fsGroup": 2000}
    return output(ns, "group", script + "; stat -Lc %a /v/t", securityContext=grouped, **volume)


@case()
def annotating_a_pod_brings_in_an_edited_config_map(ns):
    """A kubelet looks by itself a minute or more after it last did."""
    ns.create(make.configmap("c", {"k": "0"}))
    ns.create(make.pod("p", **mounting({"configMap": {"name": "c"}})))
    ns.wait_ready("p")
    for value in "123":
        ns.patch("configmap", "c", {"data": {"k": value}})
        ns.patch("pod", "p", {"metadata": {"annotations": {"edition": value}}})
        eventually_equal(lambda: ns.sh("p", "cat /v/k"), value, timeout=40)


@case()
def only_root_appends_to_etc_hosts_even_without_capabilities(ns):
    script = "echo 192.0.2.1 added 2>&- >>/etc/hosts; grep -c added /etc/hosts; true"
    for name, user, want in ("root", {}, "1\n"), ("other", {"runAsUser": 1000}, "0\n"):
        main = {"securityContext": {"capabilities": {"drop": ["ALL"]}, **user}}
        assert output(ns, name, script, main=main, subdomain="sub").endswith(want)


@case()
def an_alias_of_the_pods_own_name_stays_as_written(ns):
    aliases = [{"ip": "192.0.2.7", "hostnames": ["p"]}]
    printed = output(ns, "p", "cat /etc/hosts", hostAliases=aliases, subdomain="sub")
    address = dig(ns.get("pod", "p"), "status.podIP")
    return printed.replace(address, "IP").replace(ns.namespace, "NS")


@case()
def a_dotted_name_with_a_subdomain_gives_the_full_name(ns):
    printed = output(ns, "web.v1", "hostname -f", subdomain="sub")
    assert printed == f"web.v1.sub.{ns.namespace}.svc.cluster.local\n"


@case()
def the_downward_api_escapes_what_cannot_be_printed(ns):
    items = [{"path": "a", "fieldRef": {"fieldPath": "metadata.annotations"}}]
    notes = {"note": "é\u0085\u00a0\u200b\u2028\ufeff世\U0001f600\U000e0001"}
    volume = mounting({"downwardAPI": {"items": items}})
    return output(ns, "p", "grep ^note /v/a", annotations=notes, **volume)


@case()
def a_refused_node_port_names_its_field_among_the_causes(ns):
    with pytest.raises(ApiError) as refusal:
        ns.create(make.service("web", type="NodePort", ports=[{"port": 80, "nodePort": 80}]))
    assert refusal.value.details["causes"][0]["field"] == "spec.ports[0].nodePort"
    return refusal.value.details
