"""Plays each case on the plain host and in a tenant, and compares the results."""

import contextlib
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import lab, make
from harness.verbs import PodTenant
from parity.case import CASES, CONFIG, NAMESPACE_ONLY_CONFIG, merged

AT_ONCE = 6

for module in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module("parity." + module.stem)


def applicable(version, variant):
    """Neither variant may read every cluster-wide kind."""
    for name, played in CASES.items():
        if version >= (played.since or "") and not (variant and played.cluster_rights):
            yield name


def pytest_generate_tests(metafunc):
    versions = metafunc.config.getoption("tenant_versions").split(",")
    runs = [(version, "") for version in versions]
    runs += [(max(versions), variant) for variant in ("namespace-only", "as-pod")]
    params = [
        pytest.param(
            run,
            name,
            id="-".join(filter(None, [*run, name])),
            marks=[pytest.mark.ci] * (run == (lab.NEWEST, "")),
        )
        for run in runs
        for name in applicable(*run)
    ]
    metafunc.parametrize(("run", "name"), params)


def play_in(api, played, where):
    ns = api.new_namespace()
    try:
        return played.play(ns)
    except Exception as error:
        error.add_note(f"{where}, in namespace {ns.namespace}")
        raise
    finally:
        ns.drop_namespace()


class Stage:
    """Plays a tenant's selected cases side by side, since they mostly wait. The host plays once."""

    def __init__(self, request, host, new_tenant):
        self.request, self.host, self.new_tenant = request, host, new_tenant
        self.pool = ThreadPoolExecutor(AT_ONCE)
        self.run, self.cleanup = None, contextlib.ExitStack()
        self.on_host, self.in_tenant = {}, {}

    def _selected(self, run):
        items = [item for item in self.request.session.items if item.path == self.request.path]
        params = [item.callspec.params for item in items]
        return [CASES[chosen["name"]] for chosen in params if chosen["run"] == run]

    def _start_process(self, version, config, namespace_only):
        flags = ["--helper-image", make.IMAGE]
        tenant = self.new_tenant(version, config, flags, namespace_only=namespace_only)
        self.cleanup.callback(tenant.stop)
        return tenant.api

    def _start_pod(self, version, config):
        """As `create` makes it, with its quota, limit range and Role."""
        self.request.getfixturevalue("lab_addons")
        images = self.request.getfixturevalue("pod_images")
        images.apiserver(version)
        tenant = self.cleanup.enter_context(PodTenant(images.sublet))
        config = merged({"dns": {"resolvers": []}}, config)
        tenant.create(kubeVersion=version, config=config)
        return tenant.api()

    def _start(self, run):
        version, variant = self.run = run
        self.cleanup.close()
        for fixture in {need for played in self._selected(run) for need in played.needs}:
            self.request.getfixturevalue(fixture)
        self.in_tenant = {}
        config = merged(CONFIG, NAMESPACE_ONLY_CONFIG if variant else {})
        if variant == "as-pod":
            api = self._start_pod(version, config)
        else:
            api = self._start_process(version, config, bool(variant))
        for played in self._selected(run):
            if played.on_host and played.name not in self.on_host:
                self.on_host[played.name] = self.pool.submit(play_in, self.host, played, "host")
            self.in_tenant[played.name] = self.pool.submit(play_in, api, played, "tenant")

    def results(self, run, name):
        if run != self.run:
            self._start(run)
        return [side[name].result() for side in (self.on_host, self.in_tenant) if name in side]


@pytest.fixture(scope="module")
def stage(request, host, module_tenant):
    started = Stage(request, host, module_tenant)
    yield started
    started.pool.shutdown(cancel_futures=True)
    started.cleanup.close()


def test_a_tenant_matches_the_host(stage, run, name):
    results = stage.results(run, name)
    assert len(results) == 1 + CASES[name].on_host, "the tenant did not start"
    assert results[-1] == results[0]
