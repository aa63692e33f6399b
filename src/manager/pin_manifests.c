#include "manager/pin_manifests.h"

#include "base/digest.h"
#include "config/manifests.h"

void pin_manifests_shrink(json_t *settings)
{
    JS_EACH_KEY (name, manifest, js_get(settings, MANIFESTS_KEY))
        js_set_str(manifest, "content", digest_sha256(js_str(manifest, "content")));
}

void pin_manifests_restore(json_t *settings, const json_t *stored, const json_t *defaults)
{
    JS_EACH (key, js_keys(js_get(settings, MANIFESTS_KEY))) {
        const char *name = js_str(key, "");
        const char *content = js_str(js_entry(stored, MANIFESTS_KEY, name), "content");
        json_t *manifest = js_entry(settings, MANIFESTS_KEY, name);

        if (js_is(manifest, "content", digest_sha256(content)))
            js_set_str(manifest, "content", content);
        else
            js_set_entry(settings, MANIFESTS_KEY, name,
                         js_copy(js_entry(defaults, MANIFESTS_KEY, name)));
    }
}
