#include "node/pod/user_namespace.h"

#include "base/digest.h"
#include "node/cri/runtime.h"

#define OF_SANDBOX "linux.namespaces.options.userns_options"

/* Above what useradd and systemd hand out, and below 2^31, where IDs begin to look negative. */
enum {
    FIRST_ID = 0x70000000,
    IDS_PER_POD = 1 << 16,
    RANGES = 4094
};

static void mark(bool *taken, int64_t id)
{
    if (id >= FIRST_ID && (id - FIRST_ID) / IDS_PER_POD < RANGES)
        taken[(id - FIRST_ID) / IDS_PER_POD] = true;
}

static bool mark_others(const struct pod_record *own, bool *taken, struct err *err)
{
    JS_EACH (each, pods_uids(own->node)) {
        const char *uid = js_str(each, "");
        const struct pod_record *record = record_get(own->node, uid);
        const json_t *notes = record ? record_notes(record) : NULL;

        if (record == own || (record && record->is_finished))
            continue;
        if (!js_bool(notes, "admitted") && !runtime_knows(own->node, uid))
            return err_set(err, ERR_RETRY, "the user namespaces of other pods are not known yet");
        mark(taken, js_int(notes, "firstHostId"));
        JS_EACH (id,
                 js_select(runtime_sandboxes(own->node, uid), "[]." OF_SANDBOX ".uids[].host_id"))
            mark(taken, js_int(id, ""));
    }
    return true;
}

/* The search begins at a hash of the UID, so that the next pod seldom gets the IDs of the last. */
bool user_namespace_claim(struct pod_record *record, struct err *err)
{
    bool taken[RANGES] = {0};
    int64_t start = (int64_t)(digest_number(record->uid, NULL) % RANGES);

    if (!mark_others(record, taken, err))
        return false;
    for (int64_t i = 0; i < RANGES; i++) {
        int64_t range = (start + i) % RANGES;

        if (!taken[range]) {
            record_note(record, json_integer(FIRST_ID + range * IDS_PER_POD), "firstHostId");
            return true;
        }
    }
    return err_set(err, ERR_FAILED, "all %d ranges of user IDs are in use", RANGES);
}

json_t *user_namespace_of(const struct pod_context *context)
{
    json_t *reported = js_get(context->view->sandbox, OF_SANDBOX);

    if (!pod_has_user_namespace(context->view->pod))
        return NULL;
    if (reported)
        return reported;

    json_t *ids =
        json_pack("[{sI si}]", "host_id", js_int(record_notes(context->record), "firstHostId"),
                  "length", IDS_PER_POD);
    return json_pack("{sO sO}", "uids", ids, "gids", ids);
}
