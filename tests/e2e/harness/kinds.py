"""Manifests of the kinds that use the lab's add-ons. Further keywords go into the spec."""

from . import make
from .addons import FAST, SNAPSHOT_API
from .objects import dig


def claim(name, storage_class=FAST, size="1Gi", **spec):
    """A `storage_class` of None leaves the choice to the cluster."""
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    chosen = {} if storage_class is None else {"storageClassName": storage_class}
    return make.obj("v1", "PersistentVolumeClaim", name, spec=wish | chosen | spec)


def is_bound(obj):
    return dig(obj, "status.phase") == "Bound"


def pod_with_claim(name, claim_name, script):
    """Runs the script once, with the claim at /data."""
    return make.pod(
        name,
        script,
        restartPolicy="Never",
        main={"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}],
    )


def snapshot(name, **source):
    return make.obj(SNAPSHOT_API, "VolumeSnapshot", name, spec={"source": source})


def ingress(name, host="web.example.com", annotations=None, **spec):
    backend = {"service": {"name": name, "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    rules = [{"host": host, "http": {"paths": paths}}]
    api = "networking.k8s.io/v1"
    return make.obj(api, "Ingress", name, annotations=annotations, spec={"rules": rules} | spec)


def policy(name, **spec):
    return make.obj("networking.k8s.io/v1", "NetworkPolicy", name, spec={"podSelector": {}} | spec)


def budget(name, **spec):
    """Selects app=NAME."""
    spec = {"selector": {"matchLabels": {"app": name}}} | spec
    return make.obj("policy/v1", "PodDisruptionBudget", name, spec=spec)
