"""`list` and `upgrade` on tenants that a selector chooses."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import dig, eventually, lab
from harness.api import unique_name
from harness.verbs import PodTenant, sublet


@contextlib.contextmanager
def group(image, pauses, *flags, **settings):
    """Yields a selector, and the tenants that it matches in the order of their names."""
    name = unique_name("g")
    tenants = [PodTenant(image, f"{name}-{i}") for i in range(len(pauses))]
    try:
        for i, (tenant, paused) in enumerate(zip(tenants, pauses, strict=True)):
            described = f"--labels=group={name},n={i}", f"--owner=team {i}"
            tenant.create(*described, *flags, paused=paused, **settings)
        yield f"group={name}", tenants
    finally:
        with ThreadPoolExecutor() as pool:
            list(pool.map(PodTenant.__exit__, tenants))


@pytest.fixture(scope="module")
def paused():
    with group("lab.local/sublet:1", [True] * 3, "--kube-version=1.33") as made:
        yield made


def listed(selector, key, *flags):
    found = json.loads(sublet("list", "-l", selector, "-o", "json", *flags).stdout)
    return [each.get(key) for each in found]


@pytest.mark.ci
def test_list_selects_and_asks_once_for_each_kind(paused, proxy):
    selector, tenants = paused
    through = ["--kubeconfig", proxy.kubeconfig]
    assert listed(f"{selector},n!=1", "owner", *through) == ["team 0", "team 2"]
    assert len(proxy.requests) == 7
    assert listed(selector, "name", "--field-selector=owner=team 1") == [tenants[1].name]
    assert "no tenant matches" in sublet("list", "-l", f"{selector},n=9").stderr

    def shows_its_claim():
        lines = sublet("list", "-l", f"{selector},n=0", "-o", "wide").stdout.splitlines()
        row = dict(zip(*(re.split(" {3,}", line) for line in lines), strict=True))
        assert (row["STATE"], row["OWNER"], row["LABELS"]) == (
            "paused",
            "team 0",
            f"{selector},n=0",
        )
        return row["STORAGE"] == "2Gi/500Gi"

    eventually(shows_its_claim)
    tenants[2].run("create", *tenants[2].settings({"quota": {"hard": {"requests.storage": "2Gi"}}}))
    tenants[2].run("create", f"--labels={selector},n=2")
    eventually(lambda: listed(selector, "name", "--field-selector=problem!=") == [tenants[2].name])
    done = sublet("list", "-l", f"{selector},n=2")
    assert "requests.storage:100%" in done.stdout and "QuotaFull" in done.stdout
    assert "2Gi of its quota of 2Gi requests.storage" in done.stderr


@pytest.mark.ci
def test_upgrade_checks_all_first_and_skips_what_others_manage(paused):
    selector, (_first, second, third) = paused
    second.run("upgrade", "--kube-version=1.34")
    done = sublet("upgrade", "-l", selector, "--kube-version=1.33", "--image=a:2", code=1)
    assert re.search(f"nothing was changed.* {second.name}: cannot downgrade", done.stderr)
    done = sublet("upgrade", "-l", selector, "--image=a:2", "--dry-run")
    assert done.stderr.count("image: lab.local/sublet:1 -> a:2") == 3
    assert set(listed(selector, "image")) == {"lab.local/sublet:1"}

    def mark(release):
        annotations = {"meta.helm.sh/release-name": release}
        third.host.patch("configmap", "sublet", {"metadata": {"annotations": annotations}})

    mark("theirs")
    try:
        done = sublet("upgrade", "-l", selector, "--image=a:2")
    finally:
        mark(None)
    assert "belongs to Helm" in done.stderr and done.stdout.endswith("2 done, 1 skipped\n")
    assert listed(selector, "image") == ["a:2", "a:2", "lab.local/sublet:1"]


@pytest.mark.ci
@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ([], 2, "expected one of NAME, a selector or --all"),
        (["blue", "--all"], 2, "expected one of"),
        (["-l", ""], 2, "--selector needs a value"),
        (["blue", "--batch=2"], 2, "--batch works only with a selector"),
        (["-l", "no=such", "--batch=0"], 2, "--batch must be a number"),
        (["-l", "no=such"], 1, "no tenant matches"),
    ],
)
def test_an_upgrade_that_names_no_clear_group_is_refused(words, code, said):
    assert said in sublet("upgrade", "--image=a:2", "--dry-run", *words, code=code).stderr


def test_an_upgrade_stops_at_its_first_failure_and_then_goes_in_batches(pod_images, lab_addons):
    pod_images.apiserver()
    good, other = pod_images.sublet, pod_images.sublet.replace("sublet:", "sublet-too:")
    lab.ctr_images("tag", "--force", good, other)
    with group(good, [False, False, True], "--wait=false", sleepAfter="5s") as (selector, tenants):
        eventually(lambda: all(listed(selector, "asleepSince")[:2]), timeout=300)
        pod = dig(tenants[1].pod(), "metadata.uid")
        tenants[1].run("create", "--owner=another", "--labels=n-")

        done = sublet("upgrade", "-l", selector, "--image=lab.local/absent:1", code=1)
        assert "stopped with 0 done, 1 failed and 2 untouched" in done.stderr
        assert dig(tenants[1].pod(), "metadata.uid") == pod
        assert listed(selector, "image")[1:] == [good, good]
        assert listed(selector, "name", "--field-selector=problem=ImageUnavailable") == [
            tenants[0].name
        ]

        done = sublet("upgrade", "-l", selector, "--image", other, "--batch=2")
        assert re.findall(r"^\[(\d)/3\] (\w+)", done.stderr, re.M) == [
            ("1", "changing"),
            ("1", "waiting"),
            ("2", "changing"),
            ("3", "changing"),
            ("2", "waiting"),
        ]
        for tenant in tenants[:2]:
            assert dig(tenant.pod(), "spec.initContainers.0.image") == other
