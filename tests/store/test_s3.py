"""`snapshot`, `restore` and `backups` with s3:// URLs, against SeaweedFS."""

import hashlib
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from s3 import SECRET_KEY, Link, S3Server, age_key
from storekit import BUILD
from test_restore import Folder, contents, files_in


@pytest.fixture(scope="module")
def server():
    with S3Server() as running:
        yield running


@pytest.fixture(autouse=True)
def _only_that_server(server, monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def bucket(server):
    return server.bucket()


@pytest.fixture
def link(server, monkeypatch):
    with Link(server) as link:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", link.url)
        yield link


@pytest.fixture
def blue(folder):
    blue = Folder(folder)
    blue.restore(blue.snapshot("first", more={"noise": os.urandom(300_000)}))
    return blue


def listed(url):
    return json.loads(subprocess.check_output([BUILD / "sublet", "backups", url, "-o", "json"]))


def backup_name(second, uid="11111111", kind="state"):
    return f"20270101T04{second // 60:02}{second % 60:02}Z-{uid}-abcdefghijkl-{kind}.tar.zst"


@pytest.mark.parametrize("key", ["plain.tar.zst", "a b/c+d=e&f?g#h%20i/é'\"<~>*(!),;:@$.zst"])
def test_a_snapshot_goes_to_a_bucket_and_comes_back(blue, bucket, key):
    blue.run("snapshot", f"{bucket.url}/{key}")
    assert b"<first>" in contents(bucket.read(key))
    blue.restore(blue.snapshot("second"))
    blue.restore(f"{bucket.url}/{key}")
    assert blue.word() == "first"


def test_the_bucket_holds_only_what_age_can_decrypt(blue, bucket, folder):
    blue.run("snapshot", "--encrypt-to", age_key(folder / "key"), f"{bucket.url}/a")
    plain = subprocess.check_output(["age", "-d", "-i", folder / "key"], input=bucket.read("a"))
    assert b"<first>" in contents(plain)
    blue.restore("--identity", folder / "key", f"{bucket.url}/a")


def test_the_signature_covers_the_body_and_the_token(blue, bucket, link, monkeypatch):
    """AWS demands both, and SeaweedFS does not."""
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    blue.run("snapshot", f"{bucket.url}/a")
    assert f"sha256: {hashlib.sha256(bucket.read('a')).hexdigest()}".encode() in link.sent
    assert b"/eu-west-1/s3/aws4_request" in link.sent

    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-token")
    subprocess.run([BUILD / "sublet", "backups", bucket.url], capture_output=True)
    signed = re.findall(rb"SignedHeaders=(.*?),", link.sent)
    assert b"x-amz-content-sha256" in signed[0] and b"x-amz-security-token" in signed[-1]


def test_a_cut_or_altered_upload_spoils_no_earlier_one(blue, bucket, link):
    blue.run("snapshot", f"{bucket.url}/a")
    earlier = bucket.read("a")

    link.cut_after = 100_000
    assert b"the connection was cut" in blue.run("snapshot", f"{bucket.url}/a", code=1)
    assert "the connection was cut" in blue.restore(f"{bucket.url}/a", code=1)
    link.cut_after = None
    link.edit = lambda chunk: chunk.replace(bytes.fromhex("5b2a4d18"), b"oops")
    assert b"BadDigest" in blue.run("snapshot", f"{bucket.url}/a", code=1)
    assert (bucket.names(), bucket.read("a")) == (["a"], earlier)


def test_one_cut_is_got_over(blue, bucket, link):
    link.cut_after, link.cuts_left = 100_000, 1
    blue.run("snapshot", f"{bucket.url}/a")
    assert link.cuts_left == 0
    link.cuts_left = 1
    blue.restore(f"{bucket.url}/a")
    assert (link.cuts_left, blue.word()) == (0, "first")


def test_a_large_archive_goes_in_parts_and_appears_whole_or_not_at_all(blue, bucket, link):
    noise = {f"noise/{i}": os.urandom(1 << 20) for i in range(66)}
    blue.restore(blue.snapshot("large", more=noise))
    url = f"{bucket.url}/a b+c"
    bucket.write("a b+c", b"earlier")

    link.edit = lambda chunk: chunk.replace(b"partNumber=2", b"partNumber=x")
    assert b"the server answered 4" in blue.run("snapshot", url, code=1)
    assert bucket.read("a b+c") == b"earlier" and not bucket.names(".uploads/")
    assert re.search(rb"DELETE \S+\?uploadId=", link.sent)

    link.edit, link.cut_after, link.cuts_left = lambda chunk: chunk, 100_000, 1
    link.sent.clear()
    blue.run("snapshot", url)
    assert re.findall(rb"partNumber=(\d)", link.sent) == [b"1", b"1", b"2"]
    blue.restore(blue.snapshot("second"))
    blue.restore(url)
    assert blue.word() == "large"


def test_a_full_bucket_spoils_no_earlier_one(blue, bucket):
    blue.run("snapshot", f"{bucket.url}/a")
    earlier = bucket.read("a")
    with bucket.full():
        assert b"whether the bucket is full" in blue.run("snapshot", f"{bucket.url}/a", code=1)
        assert bucket.read("a") == earlier
        blue.restore(f"{bucket.url}/a")


def test_tls_needs_the_server_s_authority(blue, bucket, server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.tls_url)
    assert b"AWS_CA_BUNDLE" in blue.run("snapshot", f"{bucket.url}/a", code=1)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(server.ca))
    blue.run("snapshot", f"{bucket.url}/a")
    blue.restore(f"{bucket.url}/a")


@pytest.mark.parametrize(
    ("variables", "path", "said"),
    [
        ({}, "/absent", "404 NoSuchKey"),
        ({}, "-absent/a", "404 NoSuchBucket"),
        ({}, "/", "has no whole backup"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "/a", "check the credentials in the environment"),
        ({"AWS_ACCESS_KEY_ID": ""}, "/a", "the environment has no AWS_ACCESS_KEY_ID"),
        ({"AWS_SESSION_TOKEN": "a\r\nb: c"}, "/a", "AWS_SESSION_TOKEN in the environment has"),
        ({"AWS_REGION": "a:b"}, "/a", "AWS_REGION in the environment must be"),
        ({"AWS_ENDPOINT_URL": "ftp://127.0.0.1"}, "/a", "AWS_ENDPOINT_URL in the environment must"),
    ],
)
def test_a_failure_names_its_cause(blue, bucket, monkeypatch, variables, path, said):
    before = files_in(blue.path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    error = blue.restore(bucket.url + path, code=1)
    assert said in error and SECRET_KEY not in error
    assert files_in(blue.path) == before


@pytest.mark.parametrize("url", ["s3://", "s3://b", "s3://b/a/", "s3://b/a//c", "s3://b/../c"])
def test_a_url_that_names_no_object_is_refused(blue, url):
    blue.run("snapshot", url, code=2)


def test_a_listing_has_every_page_and_only_backups(bucket):
    folder = "a b&'c/ns/blue"
    names = [backup_name(second) for second in range(1010)]
    for name in [*names, "notes.txt"]:
        bucket.write(f"{folder}/{name}", b"12345")
    bucket.write(f"a b&'cd/{names[0]}", b"1")

    backups = listed(f"{bucket.url}/a b&'c")
    assert [each["url"] for each in backups] == [f"{bucket.url}/{folder}/{name}" for name in names]
    assert (backups[61]["time"], backups[61]["size"]) == ("2027-01-01T04:01:01Z", 5)


def test_a_listing_ends_if_the_server_repeats_a_page(monkeypatch):
    class SamePage(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            token = b"<NextContinuationToken>a</NextContinuationToken>"
            self.wfile.write(b"<ListBucketResult>%s</ListBucketResult>" % token)

    with HTTPServer(("127.0.0.1", 0), SamePage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        command = [BUILD / "sublet", "backups", "s3://bucket/blue"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        server.shutdown()
    assert result.returncode == 1 and "the server repeats a page" in result.stderr


def test_a_folder_means_its_newest_whole_backup_unless_a_namesake_has_some(blue, bucket):
    for second, (word, kind) in enumerate([("old", "state"), ("new", "state"), ("bad", "partial")]):
        bucket.write(f"blue/{backup_name(second, kind=kind)}", blue.snapshot(word).read_bytes())
    blue.restore(f"{bucket.url}/blue/")
    assert blue.word() == "new"

    bucket.write(f"blue/{backup_name(9, uid='77777777')}", b"1")
    assert "more than one tenant" in blue.restore(f"{bucket.url}/blue/", code=1)
