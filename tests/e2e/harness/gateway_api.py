"""Routes, and minimal definitions of Gateway API's kinds: any fields, and a few defaults."""

from . import addons, make
from .wait import eventually

GROUP = "gateway.networking.k8s.io"
API = GROUP + "/v1"
GATEWAY = "traefik/public"  # a lab with three nodes has it


def _object(default=None, **properties):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema |= {"properties": properties} if properties else {}
    return schema if default is None else schema | {"default": default}


def _list(items, default=None):
    return {"type": "array", "items": items} | ({"default": default} if default else {})


def _text(default):
    return {"type": "string", "default": default}


def _route(**rule):
    parent = _object(group=_text(GROUP), kind=_text("Gateway"))
    weight = {"type": "integer", "default": 1}
    backend = _object(group=_text(""), kind=_text("Service"), weight=weight)
    return _object(
        parentRefs=_list(parent), rules=_list(_object(backendRefs=_list(backend), **rule))
    )


_MATCHES = _list(_object(path=_object({}, type=_text("PathPrefix"), value=_text("/"))), [{}])
SPECS = {
    "GatewayClass": _object(),
    "Gateway": _object(),
    "HTTPRoute": _route(matches=_MATCHES),
    "GRPCRoute": _route(),
    "TLSRoute": _route(),
    "ReferenceGrant": _object(),
    "BackendTLSPolicy": _object(),
}


def definition(kind, *versions):
    """The first version is the stored one."""
    plural = kind.lower().replace("policy", "policie").replace("class", "classe") + "s"
    scope = "Cluster" if kind == "GatewayClass" else "Namespaced"
    crd = addons.definition(API, kind, plural, scope)
    (usual,) = crd["spec"]["versions"]
    schema = {"openAPIV3Schema": _object(spec=SPECS[kind])}
    crd["spec"]["versions"] = [
        usual | {"name": name, "storage": name == versions[0], "schema": schema}
        for name in versions
    ]
    return crd


def install(host):
    for kind in SPECS:
        older = ["v1beta1"] if kind == "ReferenceGrant" else []
        addons.establish(host, definition(kind, "v1", *older))


def route(name, host, kind="HTTPRoute", backend=None, **spec):
    """From GATEWAY to port 80 of the Service `backend`, or of its own name."""
    namespace, gateway = GATEWAY.split("/")
    usual = {
        "parentRefs": [{"namespace": namespace, "name": gateway}],
        "hostnames": [host] if host else [],
        "rules": [{"backendRefs": [{"name": backend or name, "port": 80}]}],
    }
    return make.obj(API, kind, name, spec=usual | spec)


def wait_served(tenant, kinds):
    for kind in kinds.split():
        eventually(lambda kind=kind: tenant.api.list(kind) == [])
    return tenant


def wait_condition(ns, name, kind, status, route_kind="httproute"):
    """Returns that condition of the route's one parent, once it is about the present spec."""

    def reached():
        found = ns.get(route_kind, name)
        parent = found["status"]["parents"][0]
        wanted = {each["type"]: each for each in parent["conditions"]}[kind]
        assert wanted["status"] == status, wanted
        return wanted["observedGeneration"] == found["metadata"]["generation"] and wanted

    return eventually(reached, f"{kind} of {name}")
