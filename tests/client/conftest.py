import contextlib
import json

import pytest

from driver import Driver
from servers import LOOPBACK, Certificate, Request, Server, tls_context


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def authority(tmp_path):
    authority = Certificate("authority")
    (tmp_path / "ca.crt").write_text(authority.pem)
    return authority


@pytest.fixture
def serve(cleanup, authority, tmp_path):
    """`serve(answer)` is a server that calls `answer` with each Request."""

    def start(answer=Request.echo, name=LOOPBACK, tls=True):
        server = Server(answer, tls_context(authority, name, tmp_path) if tls else None)
        cleanup.callback(server.stop)
        return server

    return start


@pytest.fixture
def kubeconfig(authority, tmp_path):
    def write(server, user=None, cluster=None):
        cluster = {"server": server.url, "certificate-authority": "ca.crt"} | (cluster or {})
        config = {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return tmp_path / "kubeconfig"

    return write


@pytest.fixture
def connect(cleanup, kubeconfig):
    """`connect(server, user, cluster, **options)` is a Driver."""

    def start(server, user=None, cluster=None, **options):
        return cleanup.enter_context(Driver(kubeconfig(server, user, cluster), **options))

    return start
