"""A CSI driver with its registrar, or a device plugin: fake_plugin.py csi|devices NAME FOLDER

It runs on a machine, as root, and appends each call to FOLDER/calls. FOLDER/settings is JSON that
it reads all the time: `faults` maps methods to gRPC codes, and `devices` IDs to their health.
`info` changes what a driver registers. `leaves_mounts` and `has_registrar` are switches.
"""

import importlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict

KUBELET, MOUNTS = Path("/var/lib/kubelet"), Path("/proc/self/mountinfo")
STAGES, EXPANDS, COUNTS_WRITERS = 1, 3, 5
KIND, NAME, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])

source = Path(__file__).resolve().parents[2] / "src/node"
subprocess.run(["protoc", f"-I{source}", f"--python_out={FOLDER}", "plugin.proto"], check=True)
sys.path.append(str(FOLDER))
pb = importlib.import_module("plugin_pb2")


def setting(name):
    return json.loads((FOLDER / "settings").read_text()).get(name, {})


def entries(mapping):
    return [{"key": key, "value": value} for key, value in mapping.items()]


def with_maps(fields):
    maps = {"secrets", "publish_context", "volume_context"} & fields.keys()
    return fields | {name: {it["key"]: it.get("value", "") for it in fields[name]} for name in maps}


def unary(name, request_type, reply_type, answer):
    def handle(message, context):
        request = with_maps(MessageToDict(message, preserving_proto_field_name=True))
        with (FOLDER / "calls").open("a") as calls:
            calls.write(json.dumps([name, request]) + "\n")
        if fault := setting("faults").get(name):
            context.abort(grpc.StatusCode[fault], "as the test wished")
        return ParseDict(answer(request) or {}, reply_type())

    return grpc.unary_unary_rpc_method_handler(
        handle, request_type.FromString, reply_type.SerializeToString
    )


def serve(socket, service, methods, **streams):
    handlers = {name: unary(name, *method) for name, method in methods.items()} | streams
    server = grpc.server(ThreadPoolExecutor(8))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    socket.parent.mkdir(exist_ok=True)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server


def serve_with_registrar(server, info):
    methods = {
        "GetInfo": (pb.Empty, pb.Info, lambda _: info),
        "NotifyRegistrationStatus": (pb.Verdict, pb.Empty, lambda _: None),
    }
    socket = KUBELET / "plugins_registry" / f"{FOLDER.name}.sock"
    for each in (server, serve(socket, "pluginregistration.Registration", methods)):
        each.wait_for_termination()


def is_mounted(path):
    return f" {path} " in MOUNTS.read_text()


def bind(origin, path, *options):
    if not is_mounted(path):
        subprocess.run(["mount", "--bind", *options, origin, path], check=True)


def disk_of(request):
    disk = FOLDER / "disks" / request["volume_id"]
    disk.mkdir(parents=True, exist_ok=True)
    return disk


def stage(request):
    bind(disk_of(request), request["staging_path"])


def publish(request):
    path = Path(request["path"])
    if "block" in request["capability"]:
        path.touch()
        bind("/dev/zero", path)
    else:
        path.mkdir(exist_ok=True)
        options = ["--read-only"] * request.get("readonly", False)
        bind(request.get("staging_path") or disk_of(request), path, *options)


def unmount(request):
    if is_mounted(request["path"]) and not setting("leaves_mounts"):
        subprocess.run(["umount", request["path"]], check=True)


def unstage(request):
    unmount(request)
    if f"/disks/{request['volume_id']}" in MOUNTS.read_text():
        raise RuntimeError("the disk is still mounted somewhere")


def run_driver():
    socket = KUBELET / "plugins" / NAME / "csi.sock"
    topology = {"segments": entries({f"{NAME}/rack": "r1"})}
    node = {"node_id": "id-1", "max_volumes": 9, "topology": topology}
    can = {"capabilities": [{"rpc": {"type": it}} for it in (STAGES, EXPANDS, COUNTS_WRITERS)]}
    info = {"type": "CSIPlugin", "name": NAME, "endpoint": str(socket), "versions": ["1.0.0"]}
    methods = {
        "NodeGetInfo": (pb.Empty, pb.NodeInfo, lambda _: node),
        "NodeGetCapabilities": (pb.Empty, pb.NodeCapabilities, lambda _: can),
        "NodeStageVolume": (pb.Stage, pb.Empty, stage),
        "NodePublishVolume": (pb.Publish, pb.Empty, publish),
        "NodeExpandVolume": (pb.Expand, pb.Empty, lambda _: None),
        "NodeUnpublishVolume": (pb.VolumeAt, pb.Empty, unmount),
        "NodeUnstageVolume": (pb.VolumeAt, pb.Empty, unstage),
    }
    serve_with_registrar(serve(socket, "csi.v1.Node", methods), info | setting("info"))


def list_devices(_request, context):
    told = None
    while context.is_active():
        if told != (told := setting("devices")):
            yield pb.DeviceList(devices=[{"id": it, "health": told[it]} for it in told])
        time.sleep(0.1)


def prefer_the_last(request):
    offer = request["containers"][0]
    return {"containers": [{"ids": sorted(offer["available"])[-offer["count"] :]}]}


def allocate(request):
    ids = sorted(request["containers"][0]["ids"])
    nodes = [{"container_path": f"/dev/{it}", "host_path": "/dev/zero"} for it in ids]
    grant = {
        "envs": entries({"DEVICES": ",".join(ids)}),
        "devices": [node | {"permissions": "rw"} for node in nodes],
        "mounts": [{"container_path": "/driver", "host_path": str(FOLDER), "readonly": True}],
    }
    return {"containers": [grant]}


def run_device_plugin():
    socket = KUBELET / "device-plugins" / f"{os.getpid()}.sock"
    options = {"needs_pre_start": True, "has_preferences": True}
    methods = {
        "GetDevicePluginOptions": (pb.Empty, pb.DeviceOptions, lambda _: options),
        "GetPreferredAllocation": (pb.DeviceOffers, pb.DeviceChoices, prefer_the_last),
        "Allocate": (pb.DeviceChoices, pb.DeviceGrants, allocate),
        "PreStartContainer": (pb.DeviceIds, pb.Empty, lambda _: None),
    }
    listing = grpc.unary_stream_rpc_method_handler(
        list_devices, pb.Empty.FromString, pb.DeviceList.SerializeToString
    )
    wish = pb.DeviceRegistration(version="v1beta1", endpoint=socket.name, resource=NAME)
    while True:
        server = serve(socket, "v1beta1.DevicePlugin", methods, ListAndWatch=listing)
        if setting("has_registrar"):
            info = {"type": "DevicePlugin", "name": NAME, "endpoint": str(socket)}
            serve_with_registrar(server, info | {"versions": ["v1beta1"]})
        with grpc.insecure_channel(f"unix:{socket.parent}/kubelet.sock") as channel:
            register = channel.unary_unary("/v1beta1.Registration/Register")
            register(wish.SerializeToString(), wait_for_ready=True)
        # A kubelet that starts removes the plugins' sockets.
        while socket.exists():
            time.sleep(0.1)
        server.stop(0).wait()


{"csi": run_driver, "devices": run_device_plugin}[KIND]()
