"""The write requests that an API server received, read from its audit log."""

import json
from pathlib import Path
from typing import NamedTuple

POLICY = """\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
"""


class Write(NamedTuple):
    verb: str
    resource: str  # "pods", or "pods/status"
    namespace: str
    name: str
    code: int
    dry_run: bool


class AuditLog:
    """The writes since this object was made, by clients whose User-Agent starts with `agent`."""

    def __init__(self, path, namespace=None, agent="sublet/"):
        self.path, self.namespace, self.agent = Path(path), namespace, agent
        self._offset = self.path.stat().st_size if self.path.exists() else 0
        self._seen = []

    def _take(self, line):
        event = json.loads(line)
        target = event.get("objectRef", {})
        write = Write(
            event["verb"],
            "/".join(filter(None, [target.get("resource"), target.get("subresource")])),
            target.get("namespace", ""),
            target.get("name", ""),
            event.get("responseStatus", {}).get("code", 0),
            "dryRun=" in event["requestURI"],
        )
        ours = event.get("userAgent", "").startswith(self.agent)
        if ours and self.namespace in (None, write.namespace):
            self._seen.append(write)

    def writes(self, resource=None, name=None, namespace=None):
        """`resource` "pods" includes "pods/status"."""
        with self.path.open("rb") as log:
            if self.path.stat().st_size < self._offset:  # rotated
                self._offset = 0
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    if line.startswith(b'{"kind"'):  # the first may be the tail of a line
                        self._take(line)
        return [
            write
            for write in self._seen
            if resource in (None, write.resource, write.resource.partition("/")[0])
            and name in (None, write.name)
            and namespace in (None, write.namespace)
        ]
