"""Plays each case on the plain host and in a tenant, and compares the results."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import lab, make
from parity.case import CASES, CONFIG, NAMESPACE_ONLY_CONFIG, merged

AT_ONCE = 6

for module in sorted(Path(__file__).parent.glob("cases_*.py")):
    importlib.import_module("parity." + module.stem)


def applicable(version, namespace_only):
    for name, played in CASES.items():
        if version >= (played.since or "") and not (namespace_only and played.cluster_rights):
            yield name


def pytest_generate_tests(metafunc):
    versions = metafunc.config.getoption("tenant_versions").split(",")
    runs = [(version, False) for version in versions] + [(max(versions), True)]
    params = [
        pytest.param(
            run,
            name,
            id=f"{run[0]}{'-namespace-only' * run[1]}-{name}",
            marks=[pytest.mark.ci] * (run == (lab.NEWEST, False)),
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
        self.run, self.tenant = None, None
        self.on_host, self.in_tenant = {}, {}

    def _selected(self, run):
        items = [item for item in self.request.session.items if item.path == self.request.path]
        params = [item.callspec.params for item in items]
        return [CASES[chosen["name"]] for chosen in params if chosen["run"] == run]

    def _start(self, run):
        version, namespace_only = self.run = run
        if self.tenant:
            self.tenant.stop()
        for fixture in {need for played in self._selected(run) for need in played.needs}:
            self.request.getfixturevalue(fixture)
        self.in_tenant = {}
        self.tenant = self.new_tenant(
            version,
            config=merged(CONFIG, NAMESPACE_ONLY_CONFIG if namespace_only else {}),
            flags=["--helper-image", make.IMAGE],
            namespace_only=namespace_only,
        )
        for played in self._selected(run):
            if played.on_host and played.name not in self.on_host:
                self.on_host[played.name] = self.pool.submit(play_in, self.host, played, "host")
            self.in_tenant[played.name] = self.pool.submit(
                play_in, self.tenant.api, played, "tenant"
            )

    def results(self, run, name):
        if run != self.run:
            self._start(run)
        return [side[name].result() for side in (self.on_host, self.in_tenant) if name in side]


@pytest.fixture(scope="module")
def stage(request, host, module_tenant):
    started = Stage(request, host, module_tenant)
    yield started
    started.pool.shutdown(cancel_futures=True)


def test_a_tenant_matches_the_host(stage, run, name):
    results = stage.results(run, name)
    assert len(results) == 1 + CASES[name].on_host, "the tenant did not start"
    assert results[-1] == results[0]
