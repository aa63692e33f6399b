"""Keep-alive HTTPS to the server of a kubeconfig, with one connection for each thread."""

import base64
import http.client
import json
import os
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import yaml


def _pem(entry, key, folder):
    if key + "-data" in entry:
        return base64.b64decode(entry[key + "-data"]).decode()
    return (folder / entry[key]).read_text() if key in entry else None


def _certificate(user, folder):
    """With its key, or None."""
    if plugin := user.get("exec"):
        env = os.environ | {each["name"]: each["value"] for each in plugin.get("env", [])}
        answer = subprocess.check_output([plugin["command"], *plugin["args"]], env=env)
        status = json.loads(answer)["status"]
        return status["clientCertificateData"] + status["clientKeyData"]
    certificate = _pem(user, "client-certificate", folder)
    return certificate and certificate + _pem(user, "client-key", folder)


class Connection:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(kubeconfig.read_text())

        def entry(kind, name):
            return next(item[kind] for item in config[kind + "s"] if item["name"] == name)

        context = entry("context", config["current-context"])
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        self.server = cluster["server"]
        self.ca = _pem(cluster, "certificate-authority", kubeconfig.parent)
        self.tls = ssl.create_default_context(cadata=self.ca)
        if certificate := _certificate(user, kubeconfig.parent):
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(certificate)
                pair.flush()
                self.tls.load_cert_chain(pair.name)
        self.headers = {"User-Agent": "e2e"}
        if "token" in user:
            self.headers["Authorization"] = "Bearer " + user["token"]
        self._open = {}

    def dial(self, timeout=None):
        """A connection of the caller's own, for a watch or a stream."""
        address = urlsplit(self.server).netloc
        return http.client.HTTPSConnection(address, context=self.tls, timeout=timeout)

    def send(self, method, path, body, headers, timeout):
        """Returns the response and its body."""
        thread = threading.get_ident()
        kept = self._open.pop(thread, None)
        link = kept or self.dial(timeout)
        try:
            if link.sock:
                link.sock.settimeout(timeout)
            link.request(method, path, body, self.headers | headers)
            response = link.getresponse()
            data = response.read()
        except (OSError, http.client.HTTPException) as error:
            link.close()
            if kept and not isinstance(error, TimeoutError):  # the server closed it while idle
                return self.send(method, path, body, headers, timeout)
            raise ConnectionError(f"{method} {self.server}{path}: {error!r}") from None
        self._open[thread] = link
        return response, data

    def close(self):
        while self._open:
            self._open.popitem()[1].close()


def write_kubeconfig(path, server, ca, token):
    cluster = {"server": server}
    if ca:
        cluster["certificate-authority-data"] = base64.b64encode(ca.encode()).decode()
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "e2e",
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e"}}],
        "clusters": [{"name": "e2e", "cluster": cluster}],
        "users": [{"name": "e2e", "user": {"token": token}}],
    }
    Path(path).write_text(yaml.safe_dump(config))
    return Path(path)
