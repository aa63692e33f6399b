"""Disruption budgets and HorizontalPodAutoscalers."""

import datetime
import json

from differential.scenario import scenario
from differential.scenarios_batch import has, heard
from harness import ApiError, addons, condition, dig, eventually, make

HELD = {"schedulingGates": make.GATED}
AT_ONCE = {"scaleDown": {"stabilizationWindowSeconds": 0}}


def budget(ns, **spec):
    spec = {"selector": {"matchLabels": {"app": "web"}}} | spec
    ns.create(make.obj("policy/v1", "PodDisruptionBudget", "b", spec=spec))


def budget_shows(ns, **fields):
    return ns.wait("pdb", "b", lambda obj: fields.items() <= obj["status"].items())["status"]


@scenario("pdb", ci=True)
def a_budget_grants_one_eviction(ns):
    for name in "ab":
        ns.create(make.pod(name, labels={"app": "web"}))
    budget(ns, minAvailable=1)
    before = budget_shows(ns, disruptionsAllowed=1)
    codes = []
    for name in "ab":
        try:
            codes.append(
                ns.post("pod", name, "eviction", make.obj("policy/v1", "Eviction", name))["code"]
            )
        except ApiError as error:
            codes.append(error.code)
    budget_shows(ns, expectedPods=1)
    return before, codes


@scenario("pdb")
def a_budget_follows_the_scale_of_a_deployment(ns):
    ns.create(make.deployment("web", 3, pod=HELD))
    budget(ns, maxUnavailable="34%")
    before = budget_shows(ns, expectedPods=3)
    ns.patch("deployment", "web", {"spec": {"replicas": 7}})
    budget_shows(ns, expectedPods=7)
    return before


@scenario()
def a_budget_for_pods_that_have_no_scale_allows_nothing(ns):
    ns.create(make.job("web", pod=HELD))
    eventually(lambda: ns.list("pods"))
    budget(ns, maxUnavailable=1)
    return ns.wait("pdb", "b", has("DisruptionAllowed", "False"))["status"]


@scenario("pdb")
def a_budget_without_pods_says_so(ns):
    budget(ns, minAvailable="50%")
    return heard(ns, "b", "NoPods")


def autoscaler(ns, target=("apps/v1", "Deployment"), **spec):
    reference = {"apiVersion": target[0], "kind": target[1], "name": "web"}
    spec = {"scaleTargetRef": reference, "maxReplicas": 5} | spec
    ns.create(make.obj("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=spec))


def autoscaler_says(ns, kind, reason):
    return ns.wait("hpa", "h", lambda obj: condition(obj, kind)["reason"] == reason)["status"]


def define(ns, api_version, kind, plural, **subresources):
    crd = addons.definition(api_version, kind, plural)
    crd["spec"]["versions"][0]["subresources"] = subresources
    eventually(lambda: ns.apply(crd))


def queue_holds(ns, length, **target):
    """A custom resource plays the external metrics API. Returns the metric that reads it."""
    define(ns, "external.metrics.k8s.io/v1beta1", "ExternalMetricValue", "queues")
    value = make.obj("external.metrics.k8s.io/v1beta1", "ExternalMetricValue", "q", value=length)
    eventually(lambda: ns.apply(value))
    return [{"type": "External", "external": {"metric": {"name": "queues"}, "target": target}}]


def per_pod(ns, length):
    return queue_holds(ns, length, type="AverageValue", averageValue="10")


@scenario()
def an_autoscaler_without_a_target_says_so(ns):
    autoscaler(ns)
    said = autoscaler_says(ns, "AbleToScale", "FailedGetScale"), heard(ns, "h", "FailedGetScale")
    # Older releases name the subresource.
    return json.loads(json.dumps(said).replace("deployments/scale", "deployments"))


@scenario("hpa")
def an_autoscaler_leaves_zero_replicas(ns):
    ns.create(make.deployment("web", 0))
    autoscaler(ns)
    autoscaler_says(ns, "ScalingActive", "ScalingDisabled")


@scenario("hpa")
def an_autoscaler_climbs_to_its_maximum(ns):
    ns.create(make.deployment("web", 1, pod=HELD))
    autoscaler(ns, metrics=per_pod(ns, "90"))
    ns.wait("hpa", "h", lambda obj: dig(obj, "status.currentReplicas") == 5)
    return heard(ns, "h", "SuccessfulRescale")


@scenario("hpa")
def an_autoscaler_waits_before_it_scales_down(ns):
    ns.create(make.deployment("web", 4, pod=HELD))
    ns.wait("deployment", "web", lambda obj: dig(obj, "status.replicas") == 4)
    autoscaler(ns, metrics=per_pod(ns, "10"))
    autoscaler_says(ns, "AbleToScale", "ScaleDownStabilized")


@scenario("hpa")
def an_autoscaler_keeps_to_its_rate(ns):
    ns.create(make.deployment("web", 7, pod=HELD))
    slowly = {"policies": [{"type": "Pods", "value": 3, "periodSeconds": 600}]}
    behavior = {"scaleDown": AT_ONCE["scaleDown"] | slowly}
    autoscaler(ns, metrics=per_pod(ns, "10"), behavior=behavior)
    ns.wait("hpa", "h", lambda obj: dig(obj, "status.currentReplicas") == 4)
    return heard(ns, "h", "SuccessfulRescale")


@scenario("hpa")
def an_autoscaler_scales_a_custom_kind(ns):
    paths = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    define(ns, "scaling.example.com/v1", "Herd", "herds", scale=paths)
    status = {"replicas": 1, "selector": "app=web"}
    herd = make.obj("scaling.example.com/v1", "Herd", "web", spec={"replicas": 1}, status=status)
    eventually(lambda: ns.apply(herd))
    autoscaler(ns, ("scaling.example.com/v1", "Herd"), metrics=per_pod(ns, "30"))
    ns.wait("hpa", "h", lambda obj: dig(obj, "status.currentReplicas") == 3)
    return ns.get("herds.scaling.example.com", "web")["spec"]


def pods_use(ns, **usage):
    """Two pods, and a custom resource that plays the resource metrics API."""
    requests = {"resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}}
    ns.create(make.deployment("web", 2, pod={"main": requests}))
    ns.wait("deployment", "web", lambda obj: dig(obj, "status.readyReplicas") == 2)
    define(ns, "metrics.k8s.io/v1beta1", "PodMetrics", "pods")
    # Figures from before a pod was ready do not count.
    later = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=1)
    figures = {"timestamp": f"{later:%FT%TZ}", "window": "10s"}
    figures["containers"] = [{"name": "main", "usage": usage}]
    for pod in ns.list("pods"):
        name = pod["metadata"]["name"]
        metrics = make.obj("metrics.k8s.io/v1beta1", "PodMetrics", name, {"app": "web"}, **figures)
        eventually(lambda metrics=metrics: ns.apply(metrics))


@scenario("hpa")
def an_autoscaler_discounts_a_pod_without_figures(ns):
    pods_use(ns, cpu="12m")
    autoscaler(ns)
    ns.wait("hpa", "h", lambda obj: dig(obj, "status.currentReplicas") == 3)
    return heard(ns, "h", "SuccessfulRescale")


@scenario("hpa")
def an_autoscaler_reads_one_container(ns):
    pods_use(ns, cpu="5100u")
    source = {
        "name": "cpu",
        "container": "main",
        "target": {"type": "AverageValue", "averageValue": "6m"},
    }
    autoscaler(ns, metrics=[{"type": "ContainerResource", "containerResource": source}])
    autoscaler_says(ns, "ScalingActive", "ValidMetricFound")


@scenario("hpa", since="1.34")
def an_autoscaler_reads_memory(ns):
    pods_use(ns, memory="4Mi")
    source = {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 50}}
    autoscaler(ns, metrics=[{"type": "Resource", "resource": source}])
    autoscaler_says(ns, "ScalingActive", "ValidMetricFound")
