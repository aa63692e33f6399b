/* The pod translator and the isolation rules. The input is merged over a plain pod. */
#include "contract/names.h"
#include "fuzz/fuzz.h"
#include "support/sync_fixture.h"
#include "sync/messages.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/pod/update.h"

/* What the tenant's API server guarantees. */
static json_t *stored_pod(const json_t *wanted)
{
    json_t *pod = js_merge_patch(J("{'spec':{'containers':[{'name':'app'}]}}"), wanted);

    js_set_str(pod, "metadata.namespace", "ns");
    js_set_str(pod, "metadata.name", "p");
    js_set_str(pod, "metadata.uid", "u");
    js_ensure(pod, "spec");
    return pod;
}

static void require_isolation(const json_t *copy)
{
    REQUIRE(text_eq(names_origin(syncer.name, copy), "ns/p"));
    REQUIRE(json_is_false(js_get(copy, "spec.automountServiceAccountToken")));
    REQUIRE(js_is(copy, "spec.serviceAccountName", "default"));
    REQUIRE(!*js_str(copy, "spec.priorityClassName"));
    REQUIRE(!js_bool(copy, "spec.hostNetwork") && !js_bool(copy, "spec.hostPID"));
    REQUIRE(!json_array_size(js_select(copy, "spec.volumes[].hostPath")));
    REQUIRE(!json_array_size(js_select(copy, "spec.volumes[].projected.sources[]."
                                             "serviceAccountToken")));
    JS_EACH (reference, pod_references(copy))
        REQUIRE(names_looks_like_host(js_str(reference, "name")));
    JS_EACH_KEY (key, value, js_get(copy, "metadata.labels"))
        REQUIRE(names_is_reserved(key));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    static struct arena lasting;

    if (!lasting.blocks) {
        SCRATCH_IN(&lasting);
        sync_begin(0, NULL);
    }

    SCRATCH;
    const json_t *wanted = js_parse((const char *)bytes, len, NULL);
    if (!json_is_object(wanted))
        return 0;

    const json_t *pod = stored_pod(wanted);
    if (pod_violations_text(pod_violations(syncer.config, js_get(pod, "spec"), "spec")))
        return 0;

    json_t *copy = pod_to_host(&syncer, pod);
    REQUIRE(json_equal(copy, pod_to_host(&syncer, pod)));
    pod_record_sent(copy, pod);
    require_isolation(copy);
    message_to_tenant(&syncer, js_dump(js_get(copy, "spec.volumes")), pod);
    return 0;
}
