"""StorageVersionMigrations and the API server's ClusterTrustBundle, which are on from 1.37."""

import hashlib

import pytest

from harness import condition, eventually, eventually_equal, make

MIGRATIONS = "storagemigration.k8s.io/v1beta1"
BUNDLES = "/apis/certificates.k8s.io/v1beta1/clustertrustbundles"
CRD = "notes.migration.test"


def definition(stored):
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [
        {"name": name, "served": True, "storage": name == stored, "schema": schema}
        for name in ("v1", "v2")
    ]
    names = {"kind": "Note", "plural": "notes"}
    spec = {"group": "migration.test", "scope": "Namespaced", "names": names, "versions": versions}
    return make.obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", CRD, spec=spec)


@pytest.fixture(scope="module")
def tenant(module_tenant, version):
    gates, apis = "ClusterTrustBundle=true", "certificates.k8s.io/v1beta1=true"
    if version >= "1.35":
        gates, apis = f"{gates},StorageVersionMigrator=true", f"{apis},{MIGRATIONS}=true"
    return module_tenant(
        version, apiserver_args=[f"--feature-gates={gates}", f"--runtime-config={apis}"]
    )


@pytest.mark.ci
@pytest.mark.tenant_since("1.33")
def test_the_api_servers_authority_is_published(tenant, ns):
    authority = ns.wait("configmap", "kube-root-ca.crt")["data"]["ca.crt"]
    digest = hashlib.sha256(authority.encode()).hexdigest()[:24]
    name = f"kubernetes.io:kube-apiserver-serving:{digest}"
    (bundle,) = eventually(lambda: ns.request("GET", BUNDLES)["items"])
    assert (bundle["metadata"]["name"], bundle["spec"]["trustBundle"]) == (name, authority)

    ns.request("POST", BUNDLES, bundle | {"metadata": {"name": f"{name}-old"}})
    ns.request("DELETE", f"{BUNDLES}/{name}")
    eventually_equal(
        lambda: [b["metadata"]["name"] for b in ns.request("GET", BUNDLES)["items"]], [name]
    )
    tenant.assert_quiet(2)


def versions_of(ns):
    return [note["metadata"]["resourceVersion"] for note in ns.list("notes")]


def migrate(ns, name):
    spec = {"resource": {"group": "migration.test", "resource": "notes"}}
    ns.create(make.obj(MIGRATIONS, "StorageVersionMigration", name, spec=spec))
    done = ns.wait("storageversionmigrations", name, lambda m: condition(m, "Succeeded"))
    assert condition(done, "Running")["status"] == "False"


@pytest.mark.tenant_since("1.35")
def test_a_migration_stores_every_object_again_and_updates_the_crd(tenant, ns):
    ns.apply(definition("v1"))
    eventually(lambda: ns.list("notes") == [])
    for index in range(120):
        ns.create(make.obj("migration.test/v1", "Note", f"n{index}"))
    before = versions_of(ns)
    assert ns.apply(definition("v2"))["status"]["storedVersions"] == ["v1", "v2"]

    migrate(ns, "first")
    after = eventually(lambda: not set(before) & set(versions_of(ns)) and versions_of(ns))
    crd = ns.get("customresourcedefinitions", CRD)
    assert crd["status"]["storedVersions"] == ["v2"]
    assert condition(crd, "StorageMigrating")["reason"] == "MigrationSucceeded"

    migrate(ns, "second")
    assert versions_of(ns) == after
    tenant.assert_quiet(2)
