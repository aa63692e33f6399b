"""Scheduled backups to a real S3 server, and restores that bring volumes back."""

import base64
import json
import subprocess
from types import SimpleNamespace

import pytest

from harness import addons, consistently, dig, eventually, eventually_equal, kinds, lab, make
from harness.api import unique_name
from harness.replicas import leader_of
from harness.verbs import PodTenant, sublet
from s3 import SECRET_KEY, Link, S3Server, age_key

ROWS = "[(1, 'tea'), (2, 'jam')]\n"
SQL = """
import sqlite3, sys
with sqlite3.connect("/data/shop.db") as db:
    print([row for statement in sys.argv[1:] for row in db.execute(statement)])
"""


@pytest.fixture(scope="module")
def server():
    with S3Server(lab.NODE_IP) as running:
        yield running


@pytest.fixture
def bucket(server):
    return server.bucket()


def runs(tenant, result):
    return tenant.metrics("sublet_backups_total").get(f'{{result="{result}"}}', 0)


def after_two_more(tenant, result):
    """The second has begun after this call."""
    before = runs(tenant, result)
    eventually(lambda: runs(tenant, result) >= before + 2)


def contents_for(tenant):
    """The host's VolumeSnapshotContents for its namespace."""
    contents = tenant.host.list("volumesnapshotcontents")
    namespace = tenant.host.namespace
    return [each for each in contents if dig(each, "spec.volumeSnapshotRef.namespace") == namespace]


def delete_contents(tenant):
    for content in contents_for(tenant):
        tenant.host.delete("volumesnapshotcontent", content["metadata"]["name"], missing_ok=True)


def backups_of(tenant, *flags, code=0):
    done = sublet("backups", "--data-dir", tenant.data_dir, "-o", "json", *flags, code=code)
    return done.stderr if code else json.loads(done.stdout)


def with_secret(tenant, bucket, **backup):
    """Starts it with the credentials in its host namespace."""
    tenant.config["backup"] = {"url": bucket.url, "secret": "bucket"} | backup
    if not tenant.host.find("namespace", tenant.host.namespace):
        tenant.host.new_namespace(tenant.host.namespace)
    tenant.host.apply(make.secret("bucket", bucket.server.variables))
    return tenant.start()


@pytest.mark.ci
def test_a_sleeping_tenant_is_backed_up_once_for_each_change(server, bucket, new_tenant):
    backup = {"url": bucket.url, "schedule": "@every 1s", "keep": 2}
    tenant = new_tenant(config={"backup": backup}, flags=["--sleep-after=1s"], start=False)
    tenant.env = server.variables
    folder = f"{tenant.host.namespace}/{tenant.name}/"
    namesake = "20200101T000000Z-77777777-abcdefghijkl-state.tar.zst"
    bucket.write(folder + namesake, b"of an earlier tenant of this name")
    tenant.start()

    for name in "one", "two":
        taken = runs(tenant, "taken")
        tenant.api.create(make.configmap(name, {"a": f"<{name}>"}))
        eventually(lambda: runs(tenant, "taken") > taken)  # noqa: B023
    tenant.fall_asleep()
    after_two_more(tenant, "skipped")
    names, wakes = bucket.names(folder), tenant.metrics("sublet_wakes_total")
    assert len(names) == 3 and namesake in names
    newest = bucket.read(folder + names[-1])
    assert b"<two>" in subprocess.check_output(["tar", "--zstd", "-xO"], input=newest)

    writes = tenant.record_writes()
    after_two_more(tenant, "skipped")
    assert bucket.names(folder) == names and not writes.all()

    for name in names[1:]:
        bucket.delete(folder + name)
    eventually(lambda: len(bucket.names(folder)) == 2)
    assert tenant.metrics("sublet_wakes_total") == wakes and tenant.status()["state"] == "asleep"
    assert not runs(tenant, "failed") and SECRET_KEY not in tenant.log()


def test_failures_are_told_and_spoil_no_earlier_backup(server, bucket, new_tenant):
    tenant = new_tenant(start=False, namespace_only=True)
    with_secret(tenant, bucket, schedule="@every 2s", keep=1)
    folder = f"{tenant.host.namespace}/{tenant.name}/"
    tenant.settle()
    after_two_more(tenant, "skipped")
    (name,) = bucket.names(folder)
    earlier = bucket.read(folder + name)

    def fails_with(words):
        eventually(lambda: words in tenant.status()["backup"]["error"])
        assert (bucket.names(folder), bucket.read(folder + name)) == ([name], earlier)
        eventually(lambda: words in tenant.log())

    def reach_by(**variables):
        tenant.host.apply(make.secret("bucket", server.variables | variables))

    with bucket.full(), Link(server) as link:
        tenant.api.create(make.configmap("new", {}))
        fails_with("check whether the bucket is full")
        link.cut_after = len(earlier) // 2
        reach_by(AWS_ENDPOINT_URL=link.url)
        fails_with("the connection was cut")
        reach_by(AWS_SECRET_ACCESS_KEY="wrong")
        fails_with(f"check the credentials in the Secret {tenant.host.namespace}/bucket")
    overdue = tenant.metrics("sublet_backup_overdue_seconds")["{}"]
    assert 0 < overdue < tenant.metrics("sublet_backup_age_seconds")["{}"]

    reach_by(AWS_ENDPOINT_URL=server.tls_url, **{"ca.crt": server.ca.read_text()})
    eventually(lambda: "error" not in tenant.status()["backup"])
    assert len(bucket.names(folder)) == 1 and name not in bucket.names(folder)
    eventually(lambda: tenant.metrics("sublet_backup_overdue_seconds")["{}"] == 0)

    tenant.stop()
    tenant.config["backup"]["schedule"] = "CRON_TZ=Asia/Tokyo 0 0 29 2 *"
    tenant.start()
    assert tenant.status()["backup"]["next"].endswith("-02-28T15:00:00Z")
    consistently(lambda: not tenant.metrics("sublet_backups_total"), 2)

    tenant.stop()
    tenant.config["fromHost"] = {"secrets": [{"from": "bucket", "to": "default/bucket"}]}
    refused = subprocess.run(tenant.command(), capture_output=True, text=True, timeout=60)
    assert "which opens the bucket of its backups" in refused.stderr


def test_of_replicas_only_the_leader_backs_up(bucket, new_tenant):
    options = {"store": "etcd", "flags": ["--replicated"], "start": False}
    first = with_secret(new_tenant(**options), bucket, schedule="@every 1s")
    second = with_secret(new_tenant(name=first.name, **options), bucket, schedule="@every 1s")
    assert leader_of([first, second]) is first
    after_two_more(first, "skipped")
    assert not second.metrics("sublet_backups_total")
    assert second.metrics("sublet_backup_overdue_seconds") == {"{}": 0}

    first.stop()
    second.api.create(make.configmap("later", {"a": "<later>"}))
    after_two_more(second, "skipped")
    newest = bucket.read(backups_of(second)[-1]["url"].removeprefix(bucket.url + "/"))
    assert b"<later>" in subprocess.check_output(["tar", "--zstd", "-xO"], input=newest)


def on_volume(api, script):
    """Runs it on the claim `data`, and returns what it printed."""
    api.create(kinds.pod_with_claim("job", "data", script))
    api.wait_phase("job", "Succeeded")
    printed = api.logs("job")
    api.delete("pod", "job")
    api.wait_gone("pod", "job")
    return printed


def test_volume_snapshots_last_as_long_as_their_backups(lab_addons, bucket, new_tenant):
    tenant = with_secret(new_tenant(start=False), bucket, keep=3)
    api, host = tenant.api, ["--kubeconfig", lab.host().kubeconfig]
    api.create(kinds.claim("data", addons.STANDARD))
    on_volume(api, "echo old >/data/file")
    old = backups_of(tenant, "--now", "--if-changed")
    (content,) = contents_for(tenant)
    assert (old["contents"], content["spec"]["deletionPolicy"]) == ("volumes", "Retain")
    assert not api.list("volumesnapshots")

    def restore():
        tenant.stop()
        flags = [*host, f"--s3-secret={tenant.host.namespace}/bucket", old["url"]]
        said = sublet("restore", "--data-dir", tenant.data_dir, *flags).stdout
        tenant.start()
        return said

    on_volume(api, "echo new >/data/file")
    assert "these keep the data that they have now" in restore()
    assert on_volume(api, "cat /data/file") == "new\n"

    # As a StatefulSet would, make the claim again at once.
    api.delete("pvc", "data")
    api.wait_gone("pvc", "data")
    eventually(lambda: not tenant.host.list("pvc"))
    api.create(kinds.claim("data"))
    namesake = api.wait("pvc", "data", kinds.is_bound)["spec"]["volumeName"]
    assert "from the backup's volume snapshots:\n  PersistentVolumeClaim default/data" in restore()
    api.wait("pv", namesake, lambda volume: dig(volume, "status.phase") == "Released")
    api.delete("pv", namesake)
    eventually(lambda: len(tenant.host.list("pvc")) == 1)

    # No pod has used the claim yet, so its source must outlast the backup that took it.
    later = [backups_of(tenant, "--now") for _ in range(3)]
    assert [each["contents"] for each in backups_of(tenant)] == ["volumes"] * 3
    assert [each["url"] for each in backups_of(tenant)] == [each["url"] for each in later]
    assert on_volume(api, "cat /data/file") == "old\n"
    backups_of(tenant, "--now")
    eventually(lambda: len(contents_for(tenant)) == len(tenant.host.list("volumesnapshots")) == 1)
    assert contents_for(tenant)[0]["metadata"]["name"] != content["metadata"]["name"]

    whole = backups_of(tenant)
    tenant.stop()
    tenant.config["backup"]["snapshotClass"] = "absent"
    tenant.start()
    assert "no VolumeSnapshot of the claim default/data" in backups_of(tenant, "--now", code=1)
    *kept, partial = backups_of(tenant)
    assert (kept, partial["contents"]) == (whole, "partial")
    delete_contents(tenant)


def test_snapshots_are_retained_before_the_upload_and_go_if_it_fails(
    lab_addons, bucket, new_tenant
):
    tenant = with_secret(new_tenant(start=False), bucket)
    eventually(lambda: runs(tenant, "taken"))
    tenant.api.create(kinds.claim("data", addons.FAST))
    tenant.api.wait("pvc", "data", kinds.is_bound)
    policies = set()

    def look_at_the_upload(chunk):
        if chunk.startswith(b"PUT "):
            policies.update(each["spec"]["deletionPolicy"] for each in contents_for(tenant))
        return chunk

    with Link(bucket.server) as link:
        link.edit, link.cut_after = look_at_the_upload, 8000
        variables = bucket.server.variables | {"AWS_ENDPOINT_URL": link.url}
        tenant.host.apply(make.secret("bucket", variables))
        assert "the connection was cut" in backups_of(tenant, "--now", code=1)
    assert policies == {"Retain"}
    eventually(lambda: not contents_for(tenant) and not tenant.host.list("volumesnapshots"))


def database():
    main = {
        "image": make.PYTHON_IMAGE,
        "command": ["sleep", "infinity"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    claims = [kinds.claim("data", addons.STANDARD)]
    return make.statefulset("db", pod={"main": main}, volumeClaimTemplates=claims)


def sql(tenant, *statements):
    api = tenant.api()
    eventually(lambda: any(dig(pod, "status.phase") == "Running" for pod in tenant.workloads()))
    return eventually(
        lambda: api.kubectl("exec", "db-0", "--", "python3", "-c", SQL, *statements)
    ).stdout


def listed(tenant):
    return json.loads(tenant.run("backups", "-o", "json").stdout)


@pytest.fixture(scope="module")
def shop(lab_addons, pod_images, python_image, server, host, tmp_path_factory):
    """A tenant inside the host, whose database has been backed up with its rows."""
    key, bucket = tmp_path_factory.mktemp("age") / "key", server.bucket()
    vault, class_name = host.new_namespace(), unique_name("retaining")
    vault.create(make.secret("bucket", server.variables))
    fields = {"driver": addons.DRIVER, "deletionPolicy": "Retain"}
    host.create(make.obj(addons.SNAPSHOT_API, "VolumeSnapshotClass", class_name, **fields))
    backup = {"url": bucket.url, "secret": f"{vault.namespace}/bucket", "schedule": "@every 10s"}
    backup |= {"keep": 2, "recipients": [age_key(key)], "snapshotClass": class_name}
    config = {"apiServer": {"encryptSecrets": True}}
    pod_images.apiserver()

    with PodTenant(pod_images.sublet) as tenant:
        tenant.create(config=config)
        tenant.api().create(make.secret("password", {"word": "swordfish"}))
        tenant.api().create(database())
        sql(tenant, "create table orders as values (1, 'tea'), (2, 'jam')")
        tenant.create(config=config | {"backup": backup})
        first = eventually(lambda: tenant.listed()["lastBackup"])
        eventually(lambda: tenant.listed()["lastBackup"] > first)
        folder = f"{bucket.url}/{tenant.host.namespace}/{tenant.name}/"
        source = [folder, "--s3-secret", backup["secret"]]
        yield SimpleNamespace(tenant=tenant, source=source, key=key, backup=backup)
    delete_contents(tenant)
    host.delete("volumesnapshotclass", class_name)
    vault.drop_namespace()


def test_a_database_comes_back_after_its_namespace_is_deleted(shop, tmp_path):
    blue, wrong = shop.tenant, tmp_path / "wrong"
    age_key(wrong)
    assert listed(blue)[-1].items() >= {"contents": "volumes", "encrypted": True}.items()
    blue.host.delete("namespace", blue.host.namespace)
    blue.host.wait_gone("namespace", blue.host.namespace)

    assert "wrong key" in blue.refused("restore", *shop.source, "--identity", wrong)
    assert not blue.host.find("namespace", blue.host.namespace)
    said = blue.run("restore", *shop.source, "--identity", shop.key).stdout
    assert "PersistentVolumeClaim default/data-db-0" in said and "Lost" not in said
    assert sql(blue, "select * from orders") == ROWS
    blue.api().wait("pvc", "data-db-0", kinds.is_bound)
    blue.run("upgrade", *blue.settings({"config": {"backup": shop.backup}}))
    assert "-volumes.tar.zst.age" in blue.run("backups", "--now").stdout


def test_pruning_leaves_the_snapshots_from_which_a_clone_gets_its_rows(shop):
    blue = shop.tenant

    def retained():
        """The times of the snapshots that the host has, up to the newest backup's."""
        names = [dig(each, "spec.volumeSnapshotRef.name") for each in contents_for(blue)]
        found = {name.split("-")[1] for name in names if name.startswith("backup-")}
        return {stamp for stamp in found if stamp <= max(stamps)}

    for _ in range(2):
        blue.run("backups", "--now")
    blue.run("pause")
    stamps = {each["url"].split("/")[-1].split("-")[0].lower() for each in listed(blue)}
    assert retained() > stamps
    blue.run("backups", "--prune")
    eventually_equal(retained, stamps)

    with PodTenant(blue.image) as clone:
        clone.run("restore", *shop.source, "--identity", shop.key, "--as-new")
        assert sql(clone, "select * from orders") == ROWS
        stored = clone.api().get("secret", "password")["data"]["word"]
        assert base64.b64decode(stored) == b"swordfish"
        assert "has no backups" in clone.refused("backups")
