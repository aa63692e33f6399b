"""A small Kubernetes client, the same for the host and for a tenant."""

import copy
import json
import secrets
import subprocess
from pathlib import Path
from urllib.parse import quote, urlencode

from .connection import Connection, write_kubeconfig
from .objects import dig, is_ready
from .wait import DEADLINE, Transient, eventually

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}


class ApiError(Transient):
    def __init__(self, request, code, body):
        status = body if isinstance(body, dict) else {"message": body}
        self.code = code
        self.reason = status.get("reason", "")
        self.message = status.get("message", "")
        self.details = status.get("details", {})
        super().__init__(f"{request}: {code} {self.reason}: {self.message}")


def unique_name(prefix):
    return f"{prefix}-{secrets.token_hex(3)}"


class Api:
    """One server and one namespace; `within` gives the same server and another namespace.

    A `kind` is written as for kubectl: "pod", "pods", "Deployment", "widgets.example.com".
    Further keyword arguments become the query, as in `dryRun="All"` or `labelSelector="a=b"`.
    """

    def __init__(self, kubeconfig, namespace="default"):
        self.kubeconfig = Path(kubeconfig)
        self.namespace = namespace
        self.connection = Connection(self.kubeconfig)
        self._resources = {}
        self.dropped = set()  # namespaces, shared by all views

    def within(self, namespace):
        """None lists across all namespaces."""
        view = copy.copy(self)
        view.namespace = namespace
        return view

    def close(self):
        """Drops idle connections; the next call opens a new one."""
        self.connection.close()

    def request(self, method, path, body=None, headers=None, timeout=DEADLINE, **query):
        """Returns parsed JSON, or else text. Raises ApiError."""
        __tracebackhide__ = True
        if query := {key: value for key, value in query.items() if value is not None}:
            path += "?" + urlencode(query, doseq=True)
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"} | (headers or {})
        response, raw = self.connection.send(method, path, data, headers, timeout)
        is_json = "json" in response.getheader("Content-Type", "")
        reply = json.loads(raw) if is_json else raw.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, reply)
        return reply

    def _discover(self, api_version):
        root = "/api/v1" if api_version == "v1" else "/apis/" + api_version
        group = api_version.rpartition("/")[0]
        for resource in self.request("GET", root)["resources"]:
            if "/" in resource["name"]:
                continue
            found = (root, resource["name"], resource["namespaced"])
            self._resources[f"{api_version}/{resource['kind']}".lower()] = found
            names = [resource["name"], resource["kind"].lower(), *resource.get("shortNames", [])]
            for name in names:
                self._resources.setdefault(name, found)
                self._resources.setdefault(f"{name}.{group}", found)

    def _api_versions(self, kind):
        yield "v1"
        if "/" in kind:
            yield kind.rpartition("/")[0]
            return
        for group in self.request("GET", "/apis")["groups"]:
            yield group["preferredVersion"]["groupVersion"]

    def _resource(self, kind):
        kind = kind.lower()
        versions = self._api_versions(kind)
        while kind not in self._resources:
            if not (api_version := next(versions, None)):
                raise ApiError("discovery", 404, f"the server has no kind {kind}")
            try:
                self._discover(api_version)
            except ApiError as error:
                if error.code not in (404, 503):  # an aggregated API may be down
                    raise
        return self._resources[kind]

    def path(self, kind, name=None, sub=None):
        root, plural, namespaced = self._resource(kind)
        scope = f"namespaces/{self.namespace}" if namespaced and self.namespace else None
        return "/".join(filter(None, [root, scope, plural, name and quote(name, safe=":"), sub]))

    def _path_of(self, obj, name=None, sub=None):
        view = self.within(dig(obj, "metadata.namespace", self.namespace))
        return view.path(f"{obj['apiVersion']}/{obj['kind']}", name, sub)

    def get(self, kind, name, sub=None, **query):
        return self.request("GET", self.path(kind, name, sub), **query)

    def find(self, kind, name):
        """Like `get`, but None for what does not exist."""
        try:
            return self.get(kind, name)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def list(self, kind, **query):
        reply = self.request("GET", self.path(kind), **query)
        types = {"apiVersion": reply["apiVersion"], "kind": reply["kind"].removesuffix("List")}
        return [types | item for item in reply["items"] or []]

    def create(self, obj, **query):
        return self.request("POST", self._path_of(obj), obj, **query)

    def post(self, kind, name, sub, body, **query):
        """Creates a subresource, such as "eviction" or "token"."""
        return self.request("POST", self.path(kind, name, sub), body, **query)

    def replace(self, obj, sub=None, **query):
        return self.request("PUT", self._path_of(obj, obj["metadata"]["name"], sub), obj, **query)

    def patch(self, kind, name, patch, sub=None, how="merge", **query):
        """`how` is "merge", "json" or "strategic"."""
        headers = {"Content-Type": PATCH_TYPES[how]}
        return self.request("PATCH", self.path(kind, name, sub), patch, headers, **query)

    def apply(self, obj, sub=None, **query):
        """Server-side apply."""
        path = self._path_of(obj, obj["metadata"]["name"], sub)
        query = {"fieldManager": "e2e", "force": "true"} | query
        return self.request("PATCH", path, obj, {"Content-Type": PATCH_TYPES["apply"]}, **query)

    def delete(self, kind, name=None, grace=None, missing_ok=False, **query):
        """Does not wait. Without a name it deletes the whole collection."""
        try:
            return self.request("DELETE", self.path(kind, name), gracePeriodSeconds=grace, **query)
        except ApiError as error:
            if error.code != 404 or not missing_ok:
                raise
            return None

    def wait(self, kind, name, check=bool, timeout=DEADLINE):
        """Returns the object once it exists and `check(object)` is true."""
        __tracebackhide__ = True

        def passing():
            obj = self.get(kind, name)
            assert check(obj), json.dumps(obj.get("status") or obj)
            return obj

        return eventually(passing, f"{kind} {self.namespace}/{name}", timeout)

    def wait_ready(self, name):
        """For a pod."""
        __tracebackhide__ = True
        return self.wait("pod", name, is_ready)

    def wait_phase(self, name, phase):
        """For a pod."""
        __tracebackhide__ = True
        return self.wait("pod", name, lambda pod: dig(pod, "status.phase") == phase)

    def wait_gone(self, kind, name):
        __tracebackhide__ = True
        eventually(lambda: not self.find(kind, name), f"{kind} {self.namespace}/{name} to go")

    def events(self, name, reason=None):
        """The Events about the objects of that name."""
        selector = f"involvedObject.name={name}" + (f",reason={reason}" if reason else "")
        return self.list("events", fieldSelector=selector)

    def logs(self, name, **query):
        return self.get("pod", name, "log", **query)

    def sh(self, name, script, container=None):
        """Runs a shell script in a pod, and returns what it printed."""
        chosen = ["-c", container] if container else []
        return self.kubectl("exec", name, *chosen, "--", "sh", "-c", script).stdout

    def kubectl(self, *args, stdin=None, check=True, timeout=DEADLINE):
        """Returns the CompletedProcess, with text output."""
        __tracebackhide__ = True
        scope = ["-n", self.namespace] if self.namespace else []
        cache = self.kubeconfig.parent / "kubectl-cache"
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", cache, *scope, *args]
        done = subprocess.run(
            command, input=stdin or "", capture_output=True, text=True, timeout=timeout
        )
        assert not check or done.returncode == 0, f"kubectl {args}: {done.stderr}"
        return done

    def new_namespace(self, name=None, labels=None):
        """Makes a namespace, waits until it admits pods, and returns a view of it."""
        view = self.within(name or unique_name("ns"))
        metadata = {"name": view.namespace, "labels": labels or {}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        view.wait("serviceaccount", "default")
        return view

    def drop_namespace(self):
        """Deletes this view's namespace without waiting."""
        self.dropped.add(self.namespace)
        self.delete("namespace", self.namespace, missing_ok=True)
        self.delete("pods", grace=1)  # the namespace controller would take five seconds to start

    def token(self, account, seconds=7200):
        request = {"spec": {"expirationSeconds": seconds}}
        return self.post("serviceaccount", account, "token", request)["status"]["token"]

    def write_kubeconfig(self, path, account):
        """A kubeconfig that acts as that service account."""
        link = self.connection
        return write_kubeconfig(path, link.server, link.ca, self.token(account))
