"""Manifests. Keyword arguments that a builder does not name go into the object's spec."""

IMAGE = "lab.local/busybox:1"
PYTHON_IMAGE = "lab.local/python:1"  # needs the fixture `python_image`
# As `schedulingGates`, it lets a pod reach the host and start nothing there.
GATED = [{"name": "example.com/hold"}]


def obj(api_version, kind, name, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def container(script=None, name="main", **fields):
    """Without a script it idles, and ends at once on SIGTERM."""
    command = {"command": ["sh", "-c", script]} if script else {}
    return {"name": name, "image": IMAGE, **command, **fields}


def pod_spec(script=None, main=None, **spec):
    """`main` holds further fields of the one container."""
    containers = [container(script, **(main or {}))]
    return {"containers": containers, "terminationGracePeriodSeconds": 1, **spec}


def pod(name, script=None, labels=None, annotations=None, **spec):
    return obj("v1", "Pod", name, labels, annotations, spec=pod_spec(script, **spec))


def template(app, script=None, **spec):
    """A pod template with the label app=APP."""
    return {"metadata": {"labels": {"app": app}}, "spec": pod_spec(script, **spec)}


def _workload(kind, name, script, pod, spec):
    owned = {
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, script, **(pod or {})),
    }
    return obj("apps/v1", kind, name, spec=owned | spec)


def deployment(name, replicas=1, script=None, pod=None, **spec):
    """Here and below, `pod` holds arguments of `pod_spec`."""
    return _workload("Deployment", name, script, pod, {"replicas": replicas} | spec)


def statefulset(name, replicas=1, script=None, pod=None, **spec):
    spec = {"replicas": replicas, "serviceName": name} | spec
    return _workload("StatefulSet", name, script, pod, spec)


def daemonset(name, script=None, pod=None, **spec):
    return _workload("DaemonSet", name, script, pod, spec)


def job(name, script="true", pod=None, **spec):
    pods = template(name, script, **({"restartPolicy": "Never"} | (pod or {})))
    return obj("batch/v1", "Job", name, spec={"template": pods} | spec)


def service(name, port=80, **spec):
    """Selects app=NAME."""
    spec = {"selector": {"app": name}, "ports": [{"port": port}]} | spec
    return obj("v1", "Service", name, spec=spec)


def endpoint_slice(name, service, addresses, ports, **endpoint):
    """`ports` maps names to numbers, and `endpoint` holds further fields of each endpoint."""
    return obj(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        name,
        {"kubernetes.io/service-name": service},
        addressType="IPv6" if ":" in addresses[0] else "IPv4",
        endpoints=[{"addresses": [address], **endpoint} for address in addresses],
        ports=[{"name": key, "port": number} for key, number in ports.items()],
    )


def configmap(name, data, **fields):
    return obj("v1", "ConfigMap", name, data=data, **fields)


def secret(name, data, **fields):
    """`data` is plain text."""
    return obj("v1", "Secret", name, stringData=data, **fields)


def role_for(account, namespace, rules):
    """A ServiceAccount, a Role and their binding."""
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": account},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }
    return [
        obj("v1", "ServiceAccount", account),
        obj(rbac + "/v1", "Role", account, rules=rules),
        obj(rbac + "/v1", "RoleBinding", account, **binding),
    ]
