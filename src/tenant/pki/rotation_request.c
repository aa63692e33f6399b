#include "tenant/pki/rotation_request.h"

#include "base/digest.h"
#include "base/file.h"
#include "config/config.h"
#include "tenant/pki/keyring.h"
#include "tenant/state/datadir.h"

#include <string.h>
#include <unistd.h>

static const char *path_in(const char *data_dir)
{
    return scratch_printf("%s/rotate.json", data_dir);
}

json_t *rotation_request_read(const char *data_dir)
{
    json_t *request = datadir_read_json(path_in(data_dir));

    return *js_str(request, "id") ? request : NULL;
}

json_t *rotation_request_pending(const char *data_dir, const json_t *record)
{
    json_t *request = rotation_request_read(data_dir);

    /* Every replica sees a counter rise, and one rotation serves them all. */
    JS_EACH_KEY (kind, count, js_copy(js_get(request, "counters")))
        if (js_int(count, "") <= js_int(js_get(record, "counters"), kind))
            js_del_fields(request, scratch_printf("overlaps.%s counters.%s", kind, kind));
    return js_len(request, "overlaps") && !js_is(record, "request", js_str(request, "id")) ? request
                                                                                           : NULL;
}

bool rotation_request_add(const char *data_dir, const json_t *request, struct err *err)
{
    const json_t *earlier = rotation_request_read(data_dir);
    json_t *all = js_merge_patch(earlier ? earlier : json_object(), request);
    char id[12];

    random_bytes(id, sizeof id);
    js_set_str(all, "id", text_base64(id, sizeof id));

    /* It holds no secret, and root may write it for a `serve` that runs as another user. */
    const char *text = js_dump(all);
    return file_replace(path_in(data_dir), text, strlen(text), 0644, err);
}

void rotation_request_remove(const char *data_dir)
{
    unlink(path_in(data_dir));
}

json_t *rotation_request_of_config(const json_t *config, const json_t *record)
{
    const json_t *wanted = js_get(config, "rotation");
    const char *kinds = KEYRING_KINDS;
    json_t *request = json_object();

    for (const char *kind; (kind = text_next(&kinds, ' '));) {
        if (js_int(wanted, kind) <= js_int(js_get(record, "counters"), kind))
            continue;
        js_set_int(js_ensure(request, "counters"), kind, js_int(wanted, kind));
        js_set_int(js_ensure(request, "overlaps"), kind,
                   js_get(wanted, "overlap") ? config_duration(wanted, "overlap")
                                             : KEYRING_USUAL_OVERLAP);
    }
    return js_len(request, "") ? request : NULL;
}
