"""The workload's claims, on volumes that the host erases when their claims go."""

import secrets

from harness import dig, eventually, kinds, lab


class Volume:
    """What was written through one claim. The claim must exist."""

    def __init__(self, tenant, ns, name):
        self.tenant, self.ns, self.name = tenant, ns, name
        self.word, self.file, self.uid = secrets.token_hex(), None, None

    def _file_on_host(self):
        copy = self.tenant.host_object("pvc", self.ns.namespace, self.name)
        if not kinds.is_bound(copy):
            return None
        self.uid = copy["metadata"]["annotations"]["sublet.dev/uid"]
        return lab.folder() / "volumes" / copy["spec"]["volumeName"] / "word"

    def fill(self):
        """Once the host has bound it. It needs no pod, which would cost more than the rest."""
        if not self.file and (file := self._file_on_host()):
            file.write_text(self.word)
            self.file = file
        return self.file

    def check_bound(self):
        eventually(self.fill)
        self.ns.wait("pvc", self.name, kinds.is_bound)
        assert self._file_on_host() == self.file and self.file.read_text() == self.word

    def check_released(self):
        self.tenant.api.wait(
            "pv", f"pvc-{self.uid}", lambda v: dig(v, "status.phase") == "Released"
        )
        assert self.file.read_text() == self.word

    def delete_released(self):
        self.tenant.api.delete("pv", f"pvc-{self.uid}")

    def check_erased(self):
        eventually(lambda: not (self.file and self.file.exists()))
