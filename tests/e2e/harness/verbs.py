"""A tenant that runs as a pod of the lab host, driven by the verbs."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from . import lab
from .api import Api, unique_name
from .wait import DEADLINE


def sublet(*args, code=0):
    """Returns the CompletedProcess, with text output."""
    __tracebackhide__ = True
    command = [lab.program(), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=6 * DEADLINE)
    assert done.returncode == code, f"sublet {args}: exit {done.returncode}\n{done.stderr}"
    return done


class PodTenant:
    """As a context manager it leaves nothing. `flags` go to every verb."""

    def __init__(self, image, name=None, namespace=None, flags=()):
        self.image, self.name = image, name or unique_name("v")
        self.flags = [*flags, *(["-n", namespace] if namespace else [])]
        self.host = lab.host().within(namespace or f"sublet-{self.name}")
        self.folder = Path(tempfile.mkdtemp(prefix="sublet-verbs-"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        everything = ["--purge", "--force", "--ignore-not-found"]
        sublet("delete", self.name, "-n", self.host.namespace, *everything)
        shutil.rmtree(self.folder)

    def run(self, verb, *args, code=0):
        __tracebackhide__ = True
        if verb == "create" and self._would_default(args):
            args = (*args, f"--kube-version={lab.NEWEST}")
        return sublet(verb, self.name, *self.flags, *args, code=code)

    def _would_default(self, args):
        """Whether it would get sublet's default version, which the lab may lack."""
        words = [str(arg) for arg in (*self.flags, *args)]
        words += [Path(word).read_text() for word in words if os.path.isfile(word)]
        return not (
            re.search("kube-version|apiserver-image|kubeVersion|apiServerImage", " ".join(words))
            or any(self.host.find(kind, "sublet") for kind in ("configmap", "pvc"))
        )

    def refused(self, verb, *args, code=1):
        """The last line that a failing verb prints."""
        __tracebackhide__ = True
        return self.run(verb, *args, code=code).stderr.splitlines()[-1]

    def settings(self, settings):
        """The flags for a file with these."""
        path = self.folder / "settings.yaml"
        path.write_text(yaml.safe_dump(settings))
        return ["-f", path]

    def create(self, *args, **settings):
        __tracebackhide__ = True
        file = self.settings(settings) if settings else []
        return self.run("create", "--image", self.image, *file, *args)

    def listed(self):
        """Its entry in `list`, or None."""
        tenants = json.loads(sublet("list", "-o", "json", *self.flags).stdout)
        return next((each for each in tenants if each["name"] == self.name), None)

    def stored_settings(self):
        return json.loads(self.host.get("configmap", "sublet")["data"]["settings.json"])

    def pod(self):
        return self.host.get("pod", "sublet-0")

    def workloads(self, kind="pods"):
        """Its copies on the host."""
        return self.host.list(kind, labelSelector="sublet.dev/namespace")

    def api(self):
        """With the published kubeconfig, at the address that its pods use."""
        secret = self.host.get("secret", "admin-kubeconfig")
        config = yaml.safe_load(base64.b64decode(secret["data"]["admin-kubeconfig"]))
        services = self.workloads("services")
        (front,) = (each for each in services if each["metadata"]["name"].startswith("front-"))
        config["clusters"][0]["cluster"]["server"] = f"https://{front['spec']['clusterIP']}"
        path = self.folder / "kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return Api(path)
