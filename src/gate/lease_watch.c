#include "gate/lease_watch.h"

#include "gate/envelope.h"
#include "kube/selector.h"
#include "net/grpc.h"
#include "net/http.h"

#include <endian.h>
#include <string.h>

#define AS_METADATA ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
#define FIELD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-.,=!"

/* A selector of fields reads like one of labels, but for spaces and escapes. */
static const json_t *selector_in(const struct request_info *info, const char *name,
                                 const char *letters)
{
    const char *text = http_target_value(scratch_printf("?%s", info->query), name);

    if (!text)
        return json_object();
    return text[strspn(text, letters)] ? NULL : selector_parse(text);
}

const struct lease_watch *lease_watch_of(const struct request_info *info,
                                         const struct message *request)
{
    if (info->kind != REQUEST_WATCH || !text_eq(info->plural, "leases") ||
        !text_eq(info->group, "coordination.k8s.io") || !text_eq(info->version, "v1"))
        return NULL;

    const char *accept = message_header(request, "accept");
    const char *plain = accept ? text_replace(accept, AS_METADATA, "") : "*/*";
    const char *first = accept ? scratch_strndup(accept, strcspn(accept, ",")) : "";
    const struct lease_watch *self =
        SCRATCH_NEW(struct lease_watch, lease_format(plain), text_ends(first, AS_METADATA),
                    info->namespace, selector_in(info, "labelSelector", FIELD_LETTERS " ()/_"),
                    selector_in(info, "fieldSelector", FIELD_LETTERS));

    return self->format && self->labels && self->fields ? self : NULL;
}

enum sight {
    UNREADABLE,
    HIDDEN,
    SEEN
};

static enum sight sight_of(const struct lease_watch *self, struct span value)
{
    if (!value.start)
        return HIDDEN;

    const json_t *metadata = lease_metadata((struct lease){value});
    if (!metadata)
        return UNREADABLE;

    const json_t *fields = json_pack("{sO* sO*}", "metadata.name", js_get(metadata, "name"),
                                     "metadata.namespace", js_get(metadata, "namespace"));
    return selector_matches(self->labels, js_get(metadata, "labels")) &&
                   selector_matches(self->fields, fields)
               ? SEEN
               : HIDDEN;
}

/* "" if the watch is to see nothing of it, and NULL if that cannot be told. */
static const char *event_type(const struct lease_watch *self, const struct lease_change *change)
{
    if (self->namespace && !text_eq(self->namespace, change->namespace))
        return "";

    enum sight before = sight_of(self, change->before), after = sight_of(self, change->after);
    if (!before || !after)
        return NULL;
    if (after == SEEN)
        return before == SEEN ? "MODIFIED" : "ADDED";
    return before == SEEN ? "DELETED" : "";
}

static void add_event(const struct lease_watch *self, const char *type,
                      const struct lease_change *change, struct evbuffer *to)
{
    const struct lease lease = {text_eq(type, "DELETED") ? change->before : change->after,
                                change->revision};
    AUTO_BUF struct buf object = {0}, frame = {0};

    (self->is_metadata ? lease_encode_metadata : lease_encode)(lease, self->format, &object);
    if (self->format == LEASE_JSON) {
        evbuffer_add_printf(to, "{\"type\":\"%s\",\"object\":%.*s}\n", type, (int)object.len - 1,
                            object.data);
        return;
    }

    Kube__WatchEvent *event = grpc_message(&kube__watch_event__descriptor);
    event->type = scratch_strdup(type);
    event->object = grpc_message(&kube__raw__descriptor);
    event->object->has_raw = true;
    event->object->raw = (ProtobufCBinaryData){object.len, (uint8_t *)object.data};
    grpc_pack(&event->base, &frame);
    evbuffer_add(to, &(uint32_t){htobe32(frame.len)}, sizeof(uint32_t));
    evbuffer_add(to, frame.data, frame.len);
}

static int64_t start_of(const struct lease_watch *self, const struct changes *changes,
                        int64_t revision)
{
    return changes_same_until(changes, (struct scope){"leases", self->namespace}, revision);
}

static bool is_logged(const struct changes *changes, int64_t revision)
{
    return revision && revision >= changes->lease_log.since && revision <= changes->revision;
}

bool lease_watch_can_follow(const struct lease_watch *self, const struct changes *changes,
                            int64_t revision)
{
    const struct lease_change *change;

    revision = start_of(self, changes, revision);
    STAILQ_FOREACH(change, &changes->lease_log.changes, link)
    {
        SCRATCH;

        if (change->revision > revision && !event_type(self, change))
            return false;
    }
    return is_logged(changes, revision);
}

void lease_watch_follow(const struct lease_watch *self, const struct changes *changes,
                        struct watch *watch, struct evbuffer *to)
{
    const struct lease_change *change;

    watch->position = start_of(self, changes, watch->position);
    if (!is_logged(changes, watch->position))
        return;
    STAILQ_FOREACH(change, &changes->lease_log.changes, link)
    {
        SCRATCH;
        const char *type = change->revision > watch->position ? event_type(self, change) : "";

        if (!type || (*type && evbuffer_get_length(to) >= MESSAGE_WINDOW)) {
            watch->position = change->revision - 1;
            return;
        }
        if (*type) {
            add_event(self, type, change, to);
            watch->told = change->revision;
        }
    }
    watch->position = changes->revision;
}
