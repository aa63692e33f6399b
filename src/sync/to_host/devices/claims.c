#include "sync/to_host/devices/claims.h"

#include "admission/admission.h"
#include "model/devices.h"
#include "sync/copy.h"
#include "sync/from_host/mirror.h"
#include "sync/to_host/devices/status.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/route/translate.h"
#include "sync/to_host/unsynced.h"

#define REQUESTS "devices.requests[]"
#define ALTERNATIVE_FIELDS                                                                         \
    "name deviceClassName selectors allocationMode count adminAccess tolerations capacity"

/* What a newer Kubernetes adds may lift a restriction, as `adminAccess` does. */
static const struct {
    const char *pattern, *known;
} fields[] = {
    {"devices", "requests constraints config"},
    {REQUESTS, "name exactly firstAvailable"},
    {REQUESTS ".exactly", ALTERNATIVE_FIELDS},
    {REQUESTS ".firstAvailable[]", ALTERNATIVE_FIELDS},
};

static void check_fields(struct translation *translation, const json_t *spec, const char *path)
{
    for (size_t i = 0; i < COUNT(fields); i++)
        JS_EACH (holder, js_select(spec, fields[i].pattern))
            JS_EACH_KEY (key, value, holder)
                if (!text_among(key, fields[i].known) &&
                    !pod_rule_allows(translation->syncer->config, "isolation.pods.fields", key))
                    translation_refuse(translation,
                                       scratch_printf("%s.%s.%s", path, fields[i].pattern, key),
                                       "sublet does not know this field, and it is not in "
                                       "isolation.pods.fields");
}

/* `path` leads to `spec`, a claim's. */
static void check(struct translation *translation, const json_t *spec, const char *path)
{
    check_fields(translation, spec, path);
    JS_EACH (request, js_select(spec, REQUESTS)) {
        const char *field = scratch_printf("%s.devices.requests[%zu]", path, request_index);

        JS_EACH (alternative, devices_alternatives(request)) {
            const char *class = js_str(alternative, "deviceClassName");

            if (js_bool(alternative, "adminAccess"))
                translation_refuse(translation, field,
                                   "adminAccess would reach the devices of others on the host");
            if (translation->why ||
                pod_rule_allows(translation->syncer->config, DEVICES_GRANTED, class))
                continue;
            translation_refuse(translation, field,
                               "the DeviceClass \"%s\" is not in " DEVICES_GRANTED
                               ", so the claim gets no "
                               "device until the host's administrator adds it there",
                               class);
            translation->lacks_grant = true;
        }
    }
}

const char *device_claims_refusal(const struct syncer *syncer, const json_t *claim)
{
    struct translation translation = {syncer};

    check(&translation, js_get(claim, "spec"), "spec");
    return translation.why ? scratch_printf("%s: %s", translation.field, translation.why) : NULL;
}

static void drop_ungranted_tolerations(struct translation *translation, json_t *alternative)
{
    const json_t *asked = js_get(alternative, "tolerations");

    js_del(alternative, "tolerations");
    JS_EACH (toleration, asked) {
        if (pod_rule_allows(translation->syncer->config, TOLERATIONS, js_str(toleration, "key")))
            js_append(alternative, "tolerations", toleration);
        else
            translation->notice = "A toleration has no effect on the host, unless its "
                                  "administrator lists the key in " TOLERATIONS;
    }
}

static void translate(struct translation *translation)
{
    check(translation, js_get(translation->original, "spec"), "spec");
    JS_EACH (request, js_select(translation->copy, "spec." REQUESTS))
        JS_EACH (alternative, devices_alternatives(request))
            drop_ungranted_tolerations(translation, alternative);
    /* A claim's spec cannot change, whatever is granted later. */
    if (copy_is_of(translation->stored, translation->original))
        js_copy_fields(translation->copy, translation->stored, "spec");
}

static void admit_template(void *syncer, struct admission_call *call, const json_t *request)
{
    struct translation translation = {syncer};

    check(&translation, js_get(request, "object.spec.spec"), "spec.spec");
    if (translation.lacks_grant)
        admission_warn(call, scratch_printf("%s: %s", translation.field, translation.why));
    else if (translation.why)
        admission_deny(call, translation.field, translation.why);
}

/* Where the host's cannot be read, the tenant still learns their names. */
static const json_t *named_classes(const struct syncer *syncer)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    json_t *classes = json_array();

    JS_EACH (name, js_get(syncer->config, DEVICES_GRANTED))
        if (!js_is(name, "", "*"))
            json_array_append(classes,
                              js_union(obj_new(&RES_DEVICE_CLASSES, NULL, js_str(name, "")),
                                       json_pack("{s{}}", "spec")));
    return classes;
}

static void start_copying(struct syncer *syncer)
{
    const struct to_host *claims = to_host_start(
        syncer, (struct to_host_kind){&RES_RESOURCE_CLAIMS, translate, device_status_plan,
                                      .reflects_always = true, .hook = "resource-claims"});

    reconciler_needs(claims->reconciler, syncer->pods.tenant);
    reconciler_needs(claims->reconciler, syncer->pods.host);
    admission_register(syncer->admission,
                       &(struct admission_hook){"resource-claim-templates", DEVICES_GROUP,
                                                .resources = RES_CLAIM_TEMPLATES.plural,
                                                .operations = "CREATE", .handler = admit_template,
                                                .arg = syncer});
}

void device_claims_start(struct syncer *syncer)
{
    const json_t *config = syncer->config;
    bool is_synced = devices_are_synced(config);

    if (is_synced)
        start_copying(syncer);
    else if (!devices_are_custom(config))
        unsynced_remove_any_copies(syncer, &RES_RESOURCE_CLAIMS);
    if (route_has_rule(config, "fromHost", DEVICES_GROUP, RES_DEVICE_CLASSES.kind))
        return;

    struct mirror *classes = mirror_start(syncer, (struct mirror_kind){&RES_DEVICE_CLASSES});
    if (is_synced)
        mirror_add(classes, (struct mirror_source){.only = js_get(config, DEVICES_GRANTED),
                                                   .fallback = named_classes(syncer)});
}
