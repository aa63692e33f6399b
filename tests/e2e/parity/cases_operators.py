"""What operators need: in-cluster credentials, webhooks and aggregated APIs."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from harness import ApiError, condition, dig, eventually, make
from parity.case import case


def helm(ns, *args):
    command = ["helm", "--kubeconfig", ns.kubeconfig, "-n", ns.namespace, *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def greeter(ns):
    """Installs the chart, and gives its API group."""
    try:
        helm(ns, "install", "greeter", Path(__file__).parent / "greeter")
        ns.wait("deployment", "greeter", lambda found: dig(found, "status.readyReplicas"))
        yield ns.namespace + ".example.com"
    finally:
        helm(ns, "uninstall", "greeter", "--ignore-not-found")


@case(needs="python_image")
def a_controller_and_its_webhooks_are_installed_with_helm(ns):
    with greeter(ns) as group:

        def greet(who):
            return ns.create(make.obj(group + "/v1", "Greeting", who, spec={"who": who}))

        assert eventually(lambda: greet("world"))["spec"] == {"who": "world", "word": "hello"}
        assert ns.wait("configmap", "world")["data"] == {"text": "hello, world"}
        ns.wait(group + "/v1/Greeting", "world", lambda found: dig(found, "status.sent"))
        with pytest.raises(ApiError, match="denied the request: greet somebody") as refusal:
            greet("nobody")
        return refusal.value.code, refusal.value.message


@case(needs="python_image")
def a_conversion_webhook_converts(ns):
    with greeter(ns) as group:
        eventually(lambda: ns.apply(make.obj(group + "/v1", "Delay", "d", spec={"minutes": 2})))
        assert ns.get(group + "/v2/Delay", "d")["spec"] == {"seconds": 120}
        ns.delete(group + "/v2/Delay", "d")


# Left behind on a shared host by a killed run, it would keep every namespace from being deleted.
@case(needs="python_image", on_host=False)
def an_aggregated_api_answers_and_knows_the_user(ns):
    with greeter(ns) as group:
        spec = {
            "group": "api." + group,
            "version": "v1",
            "groupPriorityMinimum": 1000,
            "versionPriority": 1,
            "caBundle": ns.get("secret", "greeter")["data"]["tls.crt"],
            "service": {"namespace": ns.namespace, "name": "greeter"},
        }
        name = "v1.api." + group
        ns.create(make.obj("apiregistration.k8s.io/v1", "APIService", name, spec=spec))
        try:
            ns.wait("apiservice", name, lambda it: condition(it, "Available")["status"] == "True")
            echo = eventually(lambda: ns.request("GET", f"/apis/api.{group}/v1/echoes/hi"))
            assert (echo["metadata"], echo["user"]) == ({"name": "hi"}, "kubernetes-admin")
        finally:
            ns.delete("apiservice", name)
