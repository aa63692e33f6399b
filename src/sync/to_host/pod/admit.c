#include "sync/to_host/pod/admit.h"

#include "admission/admission.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/runtime_class.h"

static const char *spec_path(const json_t *object)
{
    if (js_is(object, "kind", "Pod"))
        return "spec";
    return js_is(object, "kind", "CronJob") ? "spec.jobTemplate.spec.template.spec"
                                            : "spec.template.spec";
}

static void warn_of_unknown_nodes(const struct syncer *syncer, struct admission_call *call,
                                  const json_t *request)
{
    if (js_is(request, "object.kind", "DaemonSet") && !js_get(request, "oldObject") &&
        js_bool(syncer->config, "nodes.all") &&
        cache_state(syncer->host_nodes) == CACHE_UNAVAILABLE)
        admission_warn(call,
                       "sublet may not list the host's nodes, so this runs only on those that "
                       "run other pods of the tenant");
}

static void admit(void *arg, struct admission_call *call, const json_t *request)
{
    const json_t *config = ((const struct syncer *)arg)->config;
    const json_t *object = js_get(request, "object");
    const char *path = spec_path(object);
    /* What was let in under an earlier configuration can still be scaled, mended and deleted. */
    const json_t *old = pod_violations(config, js_get(js_get(request, "oldObject"), path), path);
    const char *warning = runtime_class_warning(arg, js_get(object, path));

    if (warning)
        admission_warn(call, warning);
    JS_EACH (violation, pod_violations(config, js_get(object, path), path))
        if (!js_find(old, "field", js_str(violation, "field")))
            admission_deny(call, js_str(violation, "field"), js_str(violation, "problem"));
    warn_of_unknown_nodes(arg, call, request);
}

void pod_admission_start(struct syncer *syncer)
{
    static const struct admission_hook hooks[] = {
        {"pods", .resources = "pods", .operations = "CREATE"},
        {"ephemeral-containers", .resources = "pods/ephemeralcontainers", .operations = "UPDATE"},
        {"replication-controllers", .resources = "replicationcontrollers"},
        {"workloads", "apps", .resources = "deployments replicasets statefulsets daemonsets"},
        {"jobs", "batch", .resources = "jobs cronjobs"},
    };

    for (size_t i = 0; i < COUNT(hooks); i++) {
        struct admission_hook hook = hooks[i];

        hook.handler = admit;
        hook.arg = syncer;
        admission_register(syncer->admission, &hook);
    }
}
