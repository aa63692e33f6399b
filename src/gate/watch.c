#include "gate/watch.h"

#include "base/clock.h"
#include "base/int.h"
#include "base/json.h"
#include "gate/envelope.h"
#include "net/grpc.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

enum {
    /* An object of 3 MiB grows on its way to JSON. */
    MAX_EVENT = 32 << 20,
    GONE = 410,
};

/* What is not known is "" or 0. */
struct watch_event {
    const char *type;
    int64_t revision, code;
};

/* Events have no watch cache. A Table cannot be made of every kind's empty object. And in another
 * encoding, a bookmark could not be kept from the client. */
static bool can_bookmark(const struct request_info *info, const char *accept)
{
    return !text_eq(info->plural, "events") &&
           !(accept &&
             (strstr(accept, "Table") || strcasestr(accept, "cbor") || strcasestr(accept, "yaml")));
}

struct watch *watch_new(const struct request_info *info, const struct message *request)
{
    return NEW_WITH(struct watch, info->revision, info->revision,
                    .client_wants_bookmarks = info->wants_bookmarks,
                    .can_bookmark = can_bookmark(info, message_header(request, "accept")),
                    .partial = evbuffer_new());
}

void watch_free(struct watch *watch)
{
    if (watch)
        evbuffer_free(watch->partial);
    free(watch);
}

const char *watch_open(struct watch *watch, const struct request_info *info,
                       const struct changes *changes, int64_t timeout)
{
    const struct scope scope = {info->plural, info->namespace};
    AUTO_BUF struct buf target = {0};

    evbuffer_drain(watch->partial, evbuffer_get_length(watch->partial));
    watch->searched = 0;
    buf_printf(&target, "%s?watch=true%s", info->path, info->query);
    if (watch->position) {
        watch->position = changes_same_until(changes, scope, watch->position);
        buf_printf(&target, "&resourceVersion=%" PRId64, watch->position);
    } else {
        buf_add_str(&target, info->start);
    }
    /* Beside sendInitialEvents, the API server is to judge the client's own choice. */
    if (watch->client_wants_bookmarks ||
        (watch->can_bookmark && (watch->position || !strstr(info->start, "sendInitialEvents"))))
        buf_add_str(&target, "&allowWatchBookmarks=true");
    if (timeout)
        buf_printf(&target, "&timeoutSeconds=%" PRId64, (timeout + SECOND - 1) / SECOND);
    return buf_scratch(&target);
}

bool watch_read_head(struct watch *watch, const struct message *reply)
{
    const char *type = message_header(reply, "content-type");

    watch->is_protobuf = type && text_starts(type, PROTOBUF_TYPE);
    return (watch->is_protobuf || (type && text_starts(type, "application/json"))) &&
           !message_header(reply, "content-encoding");
}

static int64_t number(const char *text)
{
    int64_t value;

    return text && text_to_int(text, &value) && value > 0 ? value : 0;
}

static struct watch_event read_json(struct span bytes)
{
    struct watch_event event = {scan_str(bytes, "type")};

    if (text_eq(event.type, "ERROR"))
        event.code = js_int(scan_tree(bytes, "object.code"), "");
    else
        event.revision = number(scan_str(bytes, "object.metadata.resourceVersion"));
    return event;
}

static struct watch_event read_protobuf(struct span bytes)
{
    const Kube__WatchEvent *event =
        grpc_unpack(&kube__watch_event__descriptor, bytes.start + sizeof(uint32_t),
                    bytes.len - sizeof(uint32_t));
    const Kube__Envelope *envelope =
        event && event->type && event->object
            ? envelope_open(event->object->raw.data, event->object->raw.len)
            : NULL;

    if (!envelope || !envelope->raw.len)
        return (struct watch_event){""};
    if (text_eq(event->type, "ERROR")) {
        const Kube__Status *status =
            grpc_unpack(&kube__status__descriptor, envelope->raw.data, envelope->raw.len);

        return (struct watch_event){event->type, .code = status ? status->code : 0};
    }

    const Kube__Object *object =
        grpc_unpack(&kube__object__descriptor, envelope->raw.data, envelope->raw.len);
    return (struct watch_event){
        event->type,
        number(object && object->metadata ? object->metadata->resource_version : NULL)};
}

/* Of the first event, or 0 while it is not whole. */
static size_t event_size(struct watch *watch)
{
    size_t len = evbuffer_get_length(watch->partial);
    struct evbuffer_ptr at;
    uint32_t size;

    if (watch->is_protobuf)
        return evbuffer_copyout(watch->partial, &size, sizeof size) == sizeof size &&
                       len - sizeof size >= be32toh(size)
                   ? sizeof size + be32toh(size)
                   : 0;
    if (watch->searched == len)
        return 0;
    evbuffer_ptr_set(watch->partial, &at, watch->searched, EVBUFFER_PTR_SET);
    at = evbuffer_search(watch->partial, "\n", 1, &at);
    watch->searched = at.pos < 0 ? len : 0;
    return at.pos + 1;
}

/* A watch that starts with the present objects adds them in no order of revisions. */
static void move_on(struct watch *watch, struct watch_event event, bool is_passed)
{
    if (!event.revision)
        watch->position = 0;
    else if (watch->position || !text_eq(event.type, "ADDED"))
        watch->position = int_max(watch->position, event.revision);
    if (is_passed)
        watch->told = watch->position ? event.revision : 0;
}

static bool can_start_later(const struct watch *watch, const struct changes *changes,
                            struct scope scope)
{
    return watch->position &&
           (changes_same_until(changes, scope, watch->position) > watch->position ||
            (watch->follows_leases && watch->position >= changes->lease_log.since &&
             watch->position < changes->revision));
}

enum watch_result watch_pass(struct watch *watch, const struct changes *changes, struct scope scope,
                             struct evbuffer *from, struct evbuffer *to)
{
    evbuffer_add_buffer(watch->partial, from);
    for (size_t size; (size = event_size(watch));) {
        SCRATCH;
        struct span bytes = {(const char *)evbuffer_pullup(watch->partial, (ev_ssize_t)size), size};
        struct watch_event event = watch->is_protobuf ? read_protobuf(bytes) : read_json(bytes);
        bool is_passed = watch->client_wants_bookmarks || !text_eq(event.type, "BOOKMARK");

        /* A custom kind's cache starts with its first request, perhaps a revision later. */
        if (event.code == GONE && can_start_later(watch, changes, scope))
            return WATCH_TOO_EARLY;
        move_on(watch, event, is_passed);
        if (is_passed)
            evbuffer_add(to, bytes.start, size);
        evbuffer_drain(watch->partial, size);
    }
    return evbuffer_get_length(watch->partial) > MAX_EVENT ? WATCH_OVERSIZED : WATCH_GOING;
}
