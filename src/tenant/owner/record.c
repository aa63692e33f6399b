#include "tenant/owner/record.h"

#include "base/int.h"
#include "sync/copy.h"

#include <inttypes.h>
#include <string.h>

static bool is_epoch(int64_t number)
{
    return number > 0 && number < INT64_MAX / 2;
}

const char *stamp_text(struct stamp stamp)
{
    return scratch_printf("%" PRId64 ".%" PRId64, stamp.epoch, stamp.revision);
}

struct stamp stamp_of(const json_t *copy)
{
    const char *rest = obj_annotation(copy, ANNOTATION_REVISION);
    const char *epoch = text_next(&rest, '.'), *revision = text_next(&rest, '.');
    struct stamp stamp;

    return revision && text_to_int(epoch, &stamp.epoch) && is_epoch(stamp.epoch) &&
                   text_to_int(revision, &stamp.revision)
               ? stamp
               : (struct stamp){0};
}

bool stamp_is_later(struct stamp a, struct stamp b)
{
    return a.epoch != b.epoch ? a.epoch > b.epoch : a.revision > b.revision;
}

json_t *owner_record(const json_t *front)
{
    const char *text = obj_annotation(front, ANNOTATION_SERVED_BY);
    json_t *record = text ? js_parse(text, strlen(text), NULL) : NULL;

    return is_epoch(js_int(record, "epoch")) ? record : NULL;
}

bool owner_is_same(const json_t *a, const json_t *b)
{
    return a && b && js_int(a, "epoch") == js_int(b, "epoch") &&
           js_is(a, "place", js_str(b, "place"));
}

/* A front Service that says nothing is from before there were records. */
bool owner_has_served(const struct owner_traces *traces)
{
    return traces->pods ||
           (traces->front &&
            !text_eq(obj_annotation(traces->front, ANNOTATION_SERVED_BY), OWNER_NONE_YET));
}

bool owner_has_held(const struct owner_candidate *candidate, const json_t *record)
{
    JS_EACH (held, candidate->held)
        if (owner_is_same(held, record))
            return true;
    return false;
}

static int64_t last_epoch(const struct owner_candidate *candidate)
{
    return js_int(json_array_get(candidate->held, json_array_size(candidate->held) - 1), "epoch");
}

enum owner_verdict owner_judge(const struct owner_traces *traces,
                               const struct owner_candidate *candidate)
{
    const json_t *record = owner_record(traces->front);
    /* All folders on one etcd have the same state, so theirs is whichever epoch is the latest. */
    struct stamp own = {candidate->is_etcd ? traces->newest.epoch : last_epoch(candidate),
                        candidate->revision};

    if (candidate->is_restored)
        return OWNER_FIT;
    if (candidate->is_empty)
        return owner_has_served(traces) ? OWNER_EMPTY : OWNER_FIT;
    if (record) {
        if (!js_is(record, "storage", candidate->storage) ||
            !(candidate->is_etcd || owner_has_held(candidate, record)))
            return OWNER_SUPERSEDED;
        own.epoch = js_int(record, "epoch");
    }
    return js_int(record, "revision") > own.revision || stamp_is_later(traces->newest, own)
               ? OWNER_OLDER
               : OWNER_FIT;
}

int64_t owner_next_epoch(const struct owner_traces *traces, const struct owner_candidate *candidate)
{
    int64_t on_host = int_max(js_int(owner_record(traces->front), "epoch"), traces->newest.epoch);

    return int_max(on_host, last_epoch(candidate)) + 1;
}
