"""A real API server in front of the store. SUBLET_VERSIONS chooses which."""

import json
import os
import re

import pytest

from storekit import ApiServer, Store, wait_for

MAPS = "/api/v1/namespaces/default/configmaps"


@pytest.mark.parametrize("version", os.environ.get("SUBLET_VERSIONS", "1.34").split(","))
def test_an_api_server_works_on_the_store(folder, version):
    flags = ["--event-ttl=2s", "--etcd-compaction-interval=0"]
    with Store(folder, progress="1h") as store, ApiServer(folder, version, store, *flags) as api:
        for index in range(7):
            code, last = api.request("POST", MAPS, {"metadata": {"name": f"m{index}"}})
            assert code == 201
        start = last["metadata"]["resourceVersion"]
        assert api.request("POST", MAPS, {"metadata": {"name": "m6"}})[0] == 409

        with api.open("GET", f"{MAPS}?watch=1&resourceVersion={start}") as watch:
            assert api.request("PUT", f"{MAPS}/m6", {**last, "data": {"a": "b"}})[0] == 200
            assert api.request("PUT", f"{MAPS}/m6", last)[0] == 409
            assert api.request("DELETE", f"{MAPS}/m6")[0] == 200
            assert [json.loads(watch.readline())["type"] for _ in "12"] == ["MODIFIED", "DELETED"]

        exact = f"{MAPS}?limit=3&resourceVersion={start}&resourceVersionMatch=Exact"
        pages = [api.request("GET", exact)[1]]
        while token := pages[-1]["metadata"].get("continue"):
            pages.append(api.request("GET", f"{MAPS}?limit=3&continue={token}")[1])
        assert [len(page["items"]) for page in pages] == [3, 3, 1]
        assert pages[0]["metadata"]["remainingItemCount"] == 4

        # An idle resource reaches the current revision only by a progress request.
        secrets = api.request("GET", "/api/v1/secrets")[1]
        assert int(secrets["metadata"]["resourceVersion"]) >= int(start) + 2
        if version >= "1.31":
            metrics = api.request("GET", "/metrics")[1]
            from_cache = r'consistent_read_total{fallback="false".*"secrets",success="true"} [1-9]'
            assert re.search(from_cache, metrics)

        events = "/api/v1/namespaces/default/events"
        event = {"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}}
        assert api.request("POST", events, event)[0] == 201
        wait_for(lambda: api.request("GET", f"{events}/e")[0] == 404, "the Event to expire")

        assert "does not support" not in api.log() and "Unimplemented" not in api.log()
        store.client.compact(revision=store.client.revision())
        if version < "1.34":  # which answers from its own snapshots
            assert api.request("GET", exact)[0] == 410
