"""Tokens and certificates, their rotation, and exec plugins."""

import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from driver import DEADLINE, PROGRAM
from servers import Certificate

V1 = "client.authentication.k8s.io/v1"
FILES = {"client-certificate": "tls.crt", "client-key": "tls.key"}
# Its Nth run answers with the Nth of its arguments, or with the last.
PLUGIN = f"""#!{sys.executable}
import json, os, sys
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with open(os.environ["RUNS"], "a+") as runs:
    print(json.dumps(info), file=runs)
    runs.seek(0)
    status = json.loads(sys.argv[min(len(runs.readlines()), len(sys.argv) - 1)])
print(json.dumps(dict(info, status=status)))
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def accepting(tokens):
    return lambda request: request.echo() if request.token in tokens else request.reply(401)


def shell(script):
    return {"exec": {"apiVersion": V1, "command": "sh", "args": ["-c", script]}}


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)

    def user(*answers, **settings):
        env = [{"name": "RUNS", "value": str(tmp_path / "runs")}]
        command = {"command": "./plugin", "args": list(map(json.dumps, answers)), "env": env}
        return {"exec": {"apiVersion": V1} | command | settings}

    user.runs = lambda: list(map(json.loads, (tmp_path / "runs").read_text().splitlines()))
    return user


def test_inline_certificates(serve, connect, authority):
    ann = Certificate("ann", authority)
    user = {"client-certificate-data": encoded(ann.pem), "client-key-data": encoded(ann.key)}
    cluster = {"certificate-authority": None, "certificate-authority-data": encoded(authority.pem)}
    assert connect(serve(), user, cluster).get()["user"] == "ann"


def test_a_token_file_is_read_again_when_it_changes(serve, connect, tmp_path):
    token = tmp_path / "token"
    token.write_text("\ufeffone\r\n")
    client = connect(serve(), {"tokenFile": "token"})
    assert client.get()["token"] == "one"
    token.write_text("")
    assert client.get()["token"] == "one"
    token.write_text("two\n")
    assert client.get()["token"] == "two"
    token.unlink()
    assert client.get()["token"] == "two"


def test_a_401_is_retried_only_with_a_new_token(serve, connect, tmp_path):
    def answer(request):
        if request.path == "/rotate":
            (tmp_path / "token").write_text("new")
        accepting({"new"})(request)

    (tmp_path / "token").write_text("old")
    server = serve(answer)
    client = connect(server, {"tokenFile": "token"})
    assert client.call()["status"] == 401
    assert client.get("/rotate")["token"] == "new"
    assert server.seen == ["/", "/rotate", "/rotate"]


def test_a_certificate_rotates_once_both_files_have(serve, connect, authority, tmp_path):
    old, new = Certificate("old", authority), Certificate("new", authority)
    (tmp_path / "tls.crt").write_text("\ufeff" + old.pem, newline="\r\n")
    (tmp_path / "tls.key").write_text("\ufeff" + old.key, newline="\r\n")
    client = connect(serve(), FILES)
    assert client.get()["user"] == "old"
    (tmp_path / "tls.crt").write_text(new.pem)
    assert client.get()["user"] == "old"
    (tmp_path / "tls.key").write_text(new.key)
    assert client.get()["user"] == "new"


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("ca.crt", "SECRET", "certificate authority is not a PEM"),
        ("tls.crt", "SECRET", "client certificate is not a PEM"),
        ("tls.key", "SECRET", "client key is not a PEM"),
        ("tls.key", Certificate("other").key, "does not belong"),
        ("token", "SECRET\nX: y", "line break"),
        ("token", "\n", "is empty"),
    ],
    ids=["ca", "certificate", "key", "pair", "token", "no token"],
)
def test_a_broken_file_gives_one_line(serve, kubeconfig, tmp_path, file, text, cause):
    ann = Certificate("ann")
    for name, content in {"tls.crt": ann.pem, "tls.key": ann.key, "token": "t", file: text}.items():
        (tmp_path / name).write_text(content)
    command = [PROGRAM, kubeconfig(serve(), FILES | {"tokenFile": "token"})]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=DEADLINE)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause in line
    assert "SECRET" not in line


@pytest.mark.parametrize("version", [V1, V1 + "beta1"])
def test_one_run_of_a_plugin_serves_all_requests(serve, connect, plugin, version):
    answer = {"token": "t", "expirationTimestamp": "2999-01-01T00:00:00Z"}
    client = connect(serve(), plugin(answer, apiVersion=version), env={"RUNS": "overridden"})
    calls = [client.send("/") for _ in range(20)]
    assert {json.loads(client.next(call)["body"])["token"] for call in calls} == {"t"}
    info = {"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": False}}
    assert plugin.runs() == [info]


def test_a_plugin_gets_cluster_info_and_gives_a_certificate(serve, connect, plugin, authority):
    server, ann = serve(), Certificate("ann", authority)
    user = plugin(
        {"clientCertificateData": ann.pem, "clientKeyData": ann.key}, provideClusterInfo=True
    )
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    assert connect(server, user, {"extensions": extensions}).get()["user"] == "ann"
    assert plugin.runs()[0]["spec"]["cluster"] == {
        "server": server.url,
        "certificate-authority-data": encoded(authority.pem),
        "config": {"audience": "a"},
    }


def test_an_expired_answer_is_renewed(serve, connect, plugin):
    expired = {"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}
    client = connect(serve(), plugin(expired, {"token": "new"}))
    assert client.get()["token"] == "old"
    end = time.monotonic() + DEADLINE
    while client.get()["token"] != "new":
        assert time.monotonic() < end
        time.sleep(0.1)
    assert len(plugin.runs()) == 2


def test_a_rejected_answer_is_renewed_once(serve, connect, plugin):
    client = connect(serve(accepting({"new"})), plugin({"token": "old"}, {"token": "new"}))
    calls = [client.send("/") for _ in range(10)]
    assert [client.next(call)["status"] for call in calls] == [200] * 10
    assert len(plugin.runs()) == 2


def test_constant_rejection_does_not_run_the_plugin_for_each_request(serve, connect, plugin):
    client = connect(serve(accepting(())), plugin({"token": "t"}))
    assert [client.call()["status"] for _ in range(20)] == [401] * 20
    assert len(plugin.runs()) < 10


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (shell("echo SECRET; echo 'please log in' >&2; exit 3"), "exit code 3: please log in"),
        (shell("echo SECRET"), "not an ExecCredential"),
        (shell("echo '{kind: ExecCredential, apiVersion: v0}'"), "correct exec.apiVersion"),
        (shell(f"echo '{{kind: ExecCredential, apiVersion: {V1}}}'"), "no token"),
        (shell("yes SECRET"), "printed more than"),
        (
            {"exec": {"apiVersion": V1, "command": "./gone", "installHint": "get\nit"}},
            "not found; get it",
        ),
    ],
)
def test_a_failing_plugin_is_explained(serve, connect, user, cause):
    server = serve()
    client = connect(server, user)
    for reply in client.call(), client.call(watch=True):
        assert (reply["status"], reply["reason"]) == (0, "NoCredentials")
        assert cause in reply["message"]
        assert "SECRET" not in reply["message"]
    assert not server.seen


def test_a_stuck_plugin_is_killed_and_the_loop_runs_meanwhile(serve, connect, tmp_path):
    user = shell(f"echo $$ >{tmp_path}/pid; exec sleep 600")
    client = connect(serve(), user, pluginTimeout=3000)
    waiting = client.send("/")
    meanwhile, reply = client.call("no slash"), client.next(waiting)
    assert "did not finish in 3 s" in reply["message"]
    assert meanwhile["at"] < reply["at"]
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_a_plugin_may_leave_a_daemon_behind(serve, connect, tmp_path):
    answer = json.dumps({"kind": "ExecCredential", "apiVersion": V1, "status": {"token": "t"}})
    client = connect(serve(), shell(f"sleep 600 & echo $! >{tmp_path}/pid; echo '{answer}'"))
    try:
        assert client.get()["token"] == "t"
    finally:
        os.kill(int((tmp_path / "pid").read_text()), 9)
