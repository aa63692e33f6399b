"""A fake CSI driver or device plugin on a Machine (tests/support/fake_plugin.py)."""

import json
import signal
import sys

from . import lab
from .api import unique_name


class Plugin:
    """`kind` is "csi" or "devices". It runs inside its `with` block."""

    def __init__(self, machine, kind, name, **settings):
        self.machine, self.kind, self.name = machine, kind, name
        self.folder = machine.folder / unique_name("plugin")
        self.folder.mkdir()
        (self.folder / "calls").touch()
        self.program, self.settings = None, {}
        self.set(**settings)

    def __enter__(self):
        script = lab.ROOT / "tests/support/fake_plugin.py"
        command = [sys.executable, script, self.kind, self.name, self.folder]
        self.program = self.machine.start(self.folder.name, *command)
        return self

    def __exit__(self, *_):
        self.program.stop(signal.SIGKILL)
        self.machine.sh(f"rm -f /var/lib/kubelet/plugins_registry/{self.folder.name}.sock")

    def set(self, **settings):
        self.settings |= settings
        draft = self.folder / "draft"
        draft.write_text(json.dumps(self.settings))
        draft.rename(self.folder / "settings")

    def calls(self, method):
        """Its requests so far, with the names of src/node/plugin.proto."""
        lines = (self.folder / "calls").read_text().split("\n")[:-1]
        return [request for name, request in map(json.loads, lines) if name == method]
