"""A changing workload that remembers what was acknowledged, and what must therefore hold."""

import json
import threading
from collections import defaultdict

from chaos.volumes import Volume
from harness import ApiError, dig, eventually, eventually_equal, is_ready, kinds, make

HOST_KINDS = ["pods", "services", "configmaps", "secrets", "endpointslices", "pvc"]
MOST_PODS = MOST_CLAIMS = 3


class CopyLog:
    """Every host pod that there has been, from a watch that no fault touches."""

    def __init__(self, host):
        self.copies = defaultdict(set)
        self.link = host.connection.dial()
        query = "watch=1&resourceVersion=0&timeoutSeconds=36000"
        self.link.request("GET", f"{host.path('pods')}?{query}")
        self.reader = threading.Thread(
            target=self._read, args=[self.link.getresponse()], daemon=True
        )
        self.reader.start()

    def _read(self, events):
        for line in events:
            event = json.loads(line)
            if event["type"] == "ERROR":
                return
            metadata = event["object"]["metadata"]
            notes = metadata["annotations"]
            origin = (notes[f"sublet.dev/{key}"] for key in ("namespace", "name", "uid"))
            self.copies[tuple(origin)].add(metadata["uid"])

    def counts(self, namespace):
        """The name of each of its pods, with the number of copies that it has had."""
        assert self.reader.is_alive()
        return [(key[1], len(ids)) for key, ids in list(self.copies.items()) if key[0] == namespace]


def until_acknowledged(request, done_if):
    """A retry that meets `done_if` shows that an earlier try was made."""

    def attempt():
        try:
            request()
        except ApiError as error:
            if error.code != done_if:
                raise
        return True

    eventually(attempt, "a write to be acknowledged", timeout=300)


class Workload:
    def __init__(self, tenant, ns):
        self.tenant, self.ns = tenant, ns
        self.count = self.replicas = self.serial = 0
        self.notes, self.running, self.finished, self.services = [], [], [], []
        self.victims = set()  # pods whose copies a fault deleted
        self.claims, self.deleted_claims = [], []
        self.released = []  # volumes whose claims a restore took away
        self.paused = threading.Lock()  # a fault may hold it
        self.volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
        self.create(make.configmap("settings", {"count": "0"}))
        self.create(make.deployment("web", 0))
        self.start_pod(None)
        self.claims.append(self.filled_claim())

    def create(self, obj):
        until_acknowledged(lambda: self.ns.create(obj), done_if=409)
        return obj["metadata"]["name"]

    def patch(self, kind, name, change):
        until_acknowledged(lambda: self.ns.patch(kind, name, change), done_if=None)

    def delete_one(self, kind, names, rng):
        name = names.pop(rng.randrange(len(names)))
        until_acknowledged(lambda: self.ns.delete(kind, name), done_if=404)

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial}"

    def write_note(self, rng):
        self.notes.append(self.create(make.configmap(self.name("note"), {})))

    def change_settings(self, rng):
        self.count += 1
        self.patch("configmap", "settings", {"data": {"count": str(self.count)}})

    def scale(self, rng):
        self.replicas = rng.randint(0, 2)
        self.patch("deployment", "web", {"spec": {"replicas": self.replicas}})

    def start_pod(self, rng):
        if len(self.running) == MOST_PODS:
            self.delete_one("pod", self.running, rng)
        else:
            self.running.append(self.create(make.pod(self.name("run"), volumes=self.volumes)))

    def run_once(self, rng):
        if len(self.finished) < MOST_PODS:
            pod = make.pod(self.name("once"), "true", restartPolicy="Never")
            self.finished.append(self.create(pod))

    def change_services(self, rng):
        if self.services and rng.random() < 0.4:
            self.delete_one("service", self.services, rng)
        else:
            service = make.service(self.name("svc"), selector={"app": "web"})
            self.services.append(self.create(service))

    def new_claim(self):
        return Volume(self.tenant, self.ns, self.create(kinds.claim(self.name("claim"))))

    def filled_claim(self):
        volume = self.new_claim()
        eventually(volume.fill)
        return volume

    def change_claims(self, rng):
        """The first stays, so that it meets every fault."""
        if len(self.claims) < MOST_CLAIMS:
            self.claims.append(self.new_claim())
        else:
            volume = self.claims.pop(rng.randrange(1, len(self.claims)))
            until_acknowledged(lambda: self.ns.delete("pvc", volume.name), done_if=404)
            self.deleted_claims.append(volume)

    def step(self, rng):
        cheap = [self.write_note, self.change_settings, self.change_services]
        costly = [self.scale, self.start_pod, self.run_once, self.change_claims]
        with self.paused:
            rng.choice([*cheap, *cheap, *costly])(rng)
            for volume in self.claims:
                volume.fill()

    def catch_up(self):
        """Waits until the host has what was asked for."""
        eventually(self._pods_agree)
        eventually(self._others_agree)
        names = sorted(volume.name for volume in self.claims)
        eventually_equal(lambda: self._names("pvc"), names)

    def _names(self, kind):
        return sorted(dig(obj, "metadata.name") for obj in self.ns.list(kind))

    def _copies(self, kind):
        found = self.tenant.host_objects(kind, self.ns.namespace)
        return {obj["metadata"]["annotations"]["sublet.dev/name"]: obj for obj in found}

    def _pods_agree(self):
        pods = {dig(pod, "metadata.name"): pod for pod in self.ns.list("pods")}
        web = [name for name in pods if name.startswith("web-")]
        assert len(web) == self.replicas
        assert set(pods) - self.victims == {*web, *self.running, *self.finished} - self.victims
        assert sorted(self._copies("pods")) == sorted(pods)
        for name, pod in pods.items():
            done = dig(pod, "status.phase") == "Succeeded"
            assert done if name in self.finished else is_ready(pod), name
            assert pod["status"]["containerStatuses"][0]["restartCount"] == 0, name
        return True

    def _others_agree(self):
        copies = self._copies("services")
        assert sorted(copies) == sorted(self.services)
        for service in self.ns.list("services"):
            copy = copies[dig(service, "metadata.name")]
            assert dig(copy, "spec.clusterIP") == dig(service, "spec.clusterIP")
            assert "wrong" not in dig(copy, "spec.selector")
        if set(self.running) & set(self._names("pods")):
            assert self._copies("configmaps")["settings"]["data"] == {"count": str(self.count)}
        return True

    def check(self, log):
        assert set(self.notes) <= set(self._names("configmaps")), "a write was lost"
        assert self.ns.get("configmap", "settings")["data"] == {"count": str(self.count)}
        assert self._names("services") == sorted(self.services)
        self.catch_up()
        for volume in self.claims:
            volume.check_bound()
        for volume in self.released:
            volume.check_released()
        for volume in self.deleted_claims:
            volume.check_erased()
        counts = log.counts(self.ns.namespace)
        assert set(self.running) <= {name for name, _ in counts}
        assert [name for name, count in counts if count > 1 and name not in self.victims] == []

    def remove(self):
        for volume in self.released:
            volume.delete_released()
        self.ns.drop_namespace()
        self.ns.wait_gone("namespace", self.ns.namespace)
        for kind in HOST_KINDS:
            eventually_equal(lambda kind=kind: sorted(self._copies(kind)), [])
        for volume in self.claims + self.released:
            volume.check_erased()
