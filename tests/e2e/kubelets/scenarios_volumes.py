"""What a container finds: its volumes, variables, names and resolver."""

from harness import eventually, make
from kubelets.scenario import ended, scenario, settled

# Without the folder that is named for the time of writing.
LIST = "find -L /v -path '*/..*' -prune -o -exec stat -Lc '%n %a %u %g' {} + | sort"
SHOW = LIST + "; cd /v; grep -r . * | sort; touch /v/new 2>&1; stat -fc %T /v"
GROUP = {"fsGroup": 2000, "runAsUser": 1000}


def output(side, script, **spec):
    # A runtime keeps no order between the two streams.
    side.run(f"exec 2>&1; {script}; true", restartPolicy="Never", **spec)
    status = ended(side, "Succeeded")
    return side.api.logs("pod").splitlines(), status


def mounting(volume, main=None, **mount):
    """Arguments for a pod that has `volume` at /v."""
    main = {"volumeMounts": [{"name": "v", "mountPath": "/v", **mount}], **(main or {})}
    return {"main": main, "volumes": [{"name": "v", **volume}]}


def sources(side):
    side.api.create(make.configmap("c", {"a": "1", "b.txt": "2"}, binaryData={"raw": "Mw=="}))
    side.api.create(make.secret("s", {"a": "hidden", "k": "$(a)"}))


def field(path):
    return {"fieldRef": {"fieldPath": path}}


def resource(name, divisor):
    return {"resourceFieldRef": {"containerName": "main", "resource": name, "divisor": divisor}}


def complaint(side):
    """Of those that the volume may cause, the one that says what is wrong with it."""

    def events():
        return side.api.events("pod", "FailedMount")

    return eventually(lambda: [e["message"] for e in events() if "cache" not in e["message"]][0])


@scenario()
def a_config_map_becomes_files(side):
    sources(side)
    return output(side, SHOW, **mounting({"configMap": {"name": "c"}}))


@scenario()
def items_of_a_secret_take_their_modes_and_the_pods_group(side):
    sources(side)
    items = [{"key": "a", "path": "deep/er/a", "mode": 0o500}, {"key": "k", "path": "k"}]
    volume = {"secret": {"secretName": "s", "items": items, "defaultMode": 0o400}}
    return output(side, SHOW, securityContext=GROUP, **mounting(volume))


@scenario(ci=True)
def a_projected_volume_joins_its_sources(side):
    sources(side)
    items = [
        {"path": "labels", **field("metadata.labels")},
        {"path": "cpu", **resource("requests.cpu", "1m")},
    ]
    parts = [{"configMap": {"name": "c"}}, {"secret": {"name": "s"}}]
    parts += [{"secret": {"name": "none", "optional": True}}, {"downwardAPI": {"items": items}}]
    main = {"resources": {"requests": {"cpu": "5m"}}}
    volume = {"projected": {"sources": parts}}
    return output(side, SHOW, labels={"z": "1", "a": "2"}, **mounting(volume, main))


@scenario()
def a_token_belongs_to_the_pods_user(side):
    script = "cd /var/run/secrets/kubernetes.io/serviceaccount; stat -Lc '%n %a %u %g' . *"
    return output(side, script, securityContext={"runAsUser": 1000})


@scenario()
def an_empty_dir_is_open_to_the_pods_group(side):
    return output(side, "touch /v/f; " + LIST, securityContext=GROUP, **mounting({"emptyDir": {}}))


@scenario()
def an_empty_dir_in_memory_has_its_size(side):
    volume = {"emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}
    return output(side, "stat -fc '%T %b' /v; " + LIST, **mounting(volume))


@scenario()
def subpaths_are_made_and_expanded(side):
    sources(side)
    spec = mounting({"emptyDir": {}}, {"env": [{"name": "N", "valueFrom": field("metadata.name")}]})
    spec["volumes"].append({"name": "c", "configMap": {"name": "c"}})
    spec["main"]["volumeMounts"] += [
        {"name": "v", "mountPath": "/made", "subPathExpr": "x/$(N)"},
        {"name": "v", "mountPath": "/fixed", "subPath": "x", "readOnly": True},
        {"name": "c", "mountPath": "/etc/one", "subPath": "b.txt"},
    ]
    return output(side, "touch /made/f /fixed/g 2>&1; cat /etc/one; " + LIST, **spec)


@scenario()
def a_subpath_needs_its_variable(side):
    side.run(**mounting({"emptyDir": {}}, subPathExpr="$(NONE)"))
    pod = side.until("containerStatuses.0.state.waiting.reason", "CreateContainerConfigError")
    return settled(pod)


@scenario()
def a_host_path_is_made_on_request(side):
    path = str(side.machine.folder / side.api.namespace / "made")
    volume = {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}
    return output(side, SHOW, securityContext=GROUP, **mounting(volume))


@scenario()
def a_host_path_of_another_type_is_refused(side):
    side.run(**mounting({"hostPath": {"path": "/etc", "type": "File"}}))
    return complaint(side)


@scenario()
def a_missing_key_holds_the_pod_back(side):
    sources(side)
    side.run(**mounting({"configMap": {"name": "c", "items": [{"key": "no", "path": "p"}]}}))
    return complaint(side), settled(side.until("phase", "Pending"))["phase"]


@scenario(ci=True)
def variables_come_from_every_source(side):
    sources(side)
    values = {
        "SECRET": {"secretKeyRef": {"name": "s", "key": "k"}},
        "OPTIONAL": {"configMapKeyRef": {"name": "c", "key": "no", "optional": True}},
        "IPS": field("status.podIPs"),
        "HOST": field("status.hostIP"),
        "LABEL": field("metadata.labels['app']"),
        "MEMORY": resource("limits.memory", "1M"),
        "CPU": resource("limits.cpu", "1m"),
    }
    env = [{"name": name, "valueFrom": source} for name, source in values.items()]
    env += [{"name": "a", "value": "$(a) $$(a) $(LATER) $(KUBERNETES_SERVICE_PORT)"}]
    env += [{"name": "LATER", "value": "$(SECRET)"}]
    main = {
        "env": env,
        "envFrom": [{"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}, "prefix": "S_"}],
        "resources": {"limits": {"memory": "64Mi"}},
    }
    return output(side, "echo '$(LABEL)'; env | sort", labels={"app": "x"}, main=main)


@scenario()
def a_pod_has_its_names_and_resolver(side):
    dns = {"nameservers": ["10.0.0.53"], "searches": ["example.com"]}
    spec = {"hostname": "h", "subdomain": "sub", "setHostnameAsFQDN": True, "dnsConfig": dns}
    spec["hostAliases"] = [{"ip": "10.0.0.9", "hostnames": ["one", "two"]}]
    return output(side, "hostname; cat /etc/hosts /etc/resolv.conf", **spec)


@scenario()
def a_pod_on_the_host_network_has_the_machines_names(side):
    return output(side, "cat /etc/hosts /etc/resolv.conf", hostNetwork=True)
