"""Fixtures for end-to-end tests. docs/internals/testing.md is the guide."""

import contextlib
import os

import pytest

from harness import Tenant, addons, lab, usage
from harness.images import PodImages
from harness.machine import BareCluster
from harness.proxy import HostProxy

LIVE = []

# Tests are short of processor time, not of memory. Benchmarks keep sublet's own setting.
os.environ.setdefault("GOGC", "200")


def pytest_addoption(parser):
    parser.addoption(
        "--tenant-versions",
        default=lab.NEWEST,
        help="run each test that uses `version`, `tenant` or `ns` on these, as in 1.32,1.34",
    )


def pytest_generate_tests(metafunc):
    if "version" in metafunc.fixturenames:
        # With `--dist loadgroup`, the groups make one worker serve each version.
        versions = [
            pytest.param(version, marks=pytest.mark.xdist_group(version))
            for version in metafunc.config.getoption("tenant_versions").split(",")
        ]
        metafunc.parametrize("version", versions, scope="module")


def pytest_ignore_collect(collection_path):
    """A lab with one node passes over the folder that needs three."""
    if collection_path.name == "multinode":
        return "SUBLET_LAB" not in os.environ or not lab.node_folders()
    return None


def pytest_collection_modifyitems(items):
    def applies(item):
        since = item.get_closest_marker("tenant_since")
        return not since or item.callspec.params["version"] >= since.args[0]

    items[:] = filter(applies, items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for tenant in LIVE:
            tail = "\n".join(tenant.log().splitlines()[-40:])
            report.sections.append((f"log of tenant {tenant.name} ({tenant.version})", tail))


@pytest.fixture(autouse=True)
def _tenants_stay_healthy():
    yield
    for tenant in LIVE:
        tenant.check()


def _tenant_factory():
    with contextlib.ExitStack() as cleanup:

        def new(*args, start=True, **options):
            tenant = Tenant(*args, **options)
            LIVE.append(tenant)
            cleanup.callback(tenant.close)
            cleanup.callback(LIVE.remove, tenant)
            return tenant.start() if start else tenant

        yield new


# Each takes the arguments of Tenant, and `start=False`.
new_tenant = pytest.fixture(_tenant_factory, name="new_tenant")
module_tenant = pytest.fixture(_tenant_factory, name="module_tenant", scope="module")
session_tenant = pytest.fixture(_tenant_factory, name="session_tenant", scope="session")


@pytest.fixture(scope="session")
def shared_tenant(session_tenant):
    """`shared_tenant(version, **options)` gives all who ask alike the same tenant."""
    tenants = {}

    def shared(version=lab.NEWEST, **options):
        key = repr((version, sorted(options.items())))
        if key not in tenants or not tenants[key].process:
            tenants[key] = session_tenant(version, **options)
        return tenants[key]

    return shared


@pytest.fixture(scope="module")
def tenant(shared_tenant, version):
    """The shared tenant. Leave it running, and as you found it."""
    return shared_tenant(version)


@pytest.fixture(scope="session")
def host():
    return lab.host()


@pytest.fixture(scope="module")
def cluster():
    """An API server without controllers, for this file's machines to join."""
    with BareCluster() as started:
        yield started


@pytest.fixture(scope="session", autouse=True)
def _lab_has_its_classes():
    """Before any test: every tenant copies them, which would break a silence if they came later."""
    if not lab.node_folders():  # a lab with three nodes starts with them
        with lab.exclusive("classes"):
            addons.install(lab.host())


@pytest.fixture(scope="session")
def lab_addons():
    """Volumes, snapshots, Ingress addresses, routes and certificates on the host."""
    with addons.running():
        yield


@pytest.fixture(scope="module")
def metrics_api():
    """Name it before the tenant, whose config needs `usage.CONFIG`. See harness/usage.py."""
    with usage.served():
        yield


@pytest.fixture(scope="session")
def python_image():
    """Gives the lab host `make.PYTHON_IMAGE`."""
    lab.load_python_image()


@pytest.fixture(scope="session")
def pod_images():
    """`.sublet` and `.apiserver(version)` load an image into the lab host, and give its name."""
    return PodImages()


@pytest.fixture
def new_namespace():
    """`new_namespace(api, name=None)` is a view of a namespace that goes after the test."""
    with contextlib.ExitStack() as cleanup:

        def new(api, name=None, labels=None):
            view = api.new_namespace(name, labels)
            cleanup.callback(drop, view)
            return view

        def drop(view):
            with contextlib.suppress(ConnectionError):  # the test's own tenant may be gone
                view.drop_namespace()

        yield new


@pytest.fixture
def ns(tenant, new_namespace):
    """The shared tenant's API, in a fresh namespace."""
    return new_namespace(tenant.api)


@pytest.fixture
def host_ns(host, new_namespace):
    """The host's API, in a fresh namespace."""
    return new_namespace(host)


@pytest.fixture
def proxy(tmp_path):
    """A HostProxy. Name it before `new_tenant`, so that it outlasts the tenant."""
    with HostProxy(tmp_path) as running:
        yield running


@pytest.fixture
def on_host(tenant):
    """`on_host(obj)` puts an object in the shared tenant's host namespace for this test."""
    with contextlib.ExitStack() as cleanup:

        def create(obj):
            cleanup.callback(
                tenant.host.delete, obj["kind"], obj["metadata"]["name"], missing_ok=True
            )
            return tenant.host.create(obj)

        yield create
