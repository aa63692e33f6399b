#include "gate/lease.h"

#include "base/clock.h"
#include "base/json.h"
#include "gate/envelope.h"
#include "kube/well_known.h"
#include "net/grpc.h"

#include <inttypes.h>
#include <string.h>

#define API_VERSION "coordination.k8s.io/v1"
#define METADATA_KIND "PartialObjectMetadata"
#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

enum {
    MILLION = 1000000
};

enum lease_format lease_format(const char *media_types)
{
    if (!media_types)
        return LEASE_UNKNOWN_FORMAT;

    const char *first = text_next(&media_types, ',');
    /* The API server prefers any other type to a wildcard. */
    if (text_eq(first, "application/json") || (text_eq(first, "*/*") && !*media_types))
        return LEASE_JSON;
    return text_eq(first, PROTOBUF_TYPE) ? LEASE_PROTOBUF : LEASE_UNKNOWN_FORMAT;
}

const char *lease_media_type(enum lease_format format)
{
    return format == LEASE_JSON ? "application/json" : PROTOBUF_TYPE;
}

/* Each of the conversions to JSON gives NULL for what it cannot express exactly. */

static json_t *text_json(ProtobufCBinaryData text)
{
    return json_stringn(text.len ? (const char *)text.data : "", text.len);
}

static json_t *time_json(int64_t seconds, const char *fraction)
{
    if (seconds <= 0 || seconds > LAST_SECOND)
        return NULL;
    return js_string(scratch_printf("%.19s%sZ", clock_format(seconds * SECOND), fraction));
}

static json_t *micro_time_json(const Kube__MicroTime *time)
{
    if (time->nanos < 0 || time->nanos % 1000 || time->nanos / 1000 >= MILLION)
        return NULL;
    return time_json(time->seconds, scratch_printf(".%06d", time->nanos / 1000));
}

static json_t *message_json(const ProtobufCMessage *message);

static json_t *value_json(const ProtobufCFieldDescriptor *field, const void *values, size_t index)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        return text_json(((const ProtobufCBinaryData *)values)[index]);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(((const protobuf_c_boolean *)values)[index]);
    case PROTOBUF_C_TYPE_INT32:
        return json_integer(((const int32_t *)values)[index]);
    case PROTOBUF_C_TYPE_INT64:
        return json_integer(((const int64_t *)values)[index]);
    default:
        return message_json(((const ProtobufCMessage *const *)values)[index]);
    }
}

static json_t *list_json(const ProtobufCFieldDescriptor *field, const void *values, size_t count)
{
    bool is_map = field->descriptor == &kube__pair__descriptor;
    json_t *all = is_map ? json_object() : json_array();

    for (size_t i = 0; i < count; i++) {
        json_t *item = value_json(field, values, i), *key = js_get(item, "key");

        if (is_map ? !key || json_object_setn(all, json_string_value(key), json_string_length(key),
                                              js_get(item, "value") ? js_get(item, "value")
                                                                    : js_string(""))
                   : json_array_append(all, item))
            return NULL;
    }
    return all;
}

/* A spec's fields may be absent. Elsewhere protobuf has "" and 0 for what JSON leaves out. */
static bool is_left_out(const ProtobufCMessage *message, const json_t *value)
{
    return message->descriptor != &kube__lease_spec__descriptor &&
           ((json_is_string(value) && !json_string_length(value)) ||
            (json_is_integer(value) && !json_integer_value(value)));
}

static json_t *fields_json(const ProtobufCMessage *message)
{
    json_t *object = json_object();

    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const void *member = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;

        if (is_list                                  ? !*(const size_t *)quantifier
            : field->type == PROTOBUF_C_TYPE_MESSAGE ? !*(const void *const *)member
                                                     : !*(const protobuf_c_boolean *)quantifier)
            continue;

        json_t *value =
            is_list ? list_json(field, *(const void *const *)member, *(const size_t *)quantifier)
                    : value_json(field, member, 0);
        if (!value)
            return NULL;
        if (!is_left_out(message, value))
            json_object_set(object, field->name, value);
    }
    return object;
}

static json_t *message_json(const ProtobufCMessage *message)
{
    const Kube__Raw *raw = (const Kube__Raw *)message;

    if (message->n_unknown_fields)
        return NULL;
    if (message->descriptor == &kube__time__descriptor)
        return time_json(((const Kube__Time *)message)->seconds, "");
    if (message->descriptor == &kube__micro_time__descriptor)
        return micro_time_json((const Kube__MicroTime *)message);
    if (message->descriptor == &kube__raw__descriptor)
        return raw->raw.len ? js_parse((const char *)raw->raw.data, raw->raw.len, NULL) : NULL;
    return fields_json(message);
}

struct opened {
    const Kube__Envelope *envelope;
    Kube__Lease *lease; /* NULL on a failure */
};

static struct opened open_lease(struct span bytes)
{
    const Kube__Envelope *envelope =
        bytes.len <= LEASE_MAX_SIZE ? envelope_open(bytes.start, bytes.len) : NULL;

    if (!envelope || !envelope->raw.len || !text_eq(envelope->type->api_version, API_VERSION) ||
        !text_eq(envelope->type->kind, "Lease"))
        return (struct opened){0};

    Kube__Lease *lease =
        grpc_unpack(&kube__lease__descriptor, envelope->raw.data, envelope->raw.len);
    return (struct opened){envelope, lease && lease->metadata && lease->spec ? lease : NULL};
}

static json_t *lease_json(const Kube__Lease *lease)
{
    json_t *object = lease ? message_json(&lease->base) : NULL;

    if (object) {
        js_set_str(object, "apiVersion", API_VERSION);
        js_set_str(object, "kind", "Lease");
    }
    return object;
}

/* The store's value has an empty one. */
static void set_version(Kube__Lease *lease, int64_t revision)
{
    char *text = revision ? scratch_printf("%" PRId64, revision) : scratch_strdup("");

    lease->metadata->has_resourceversion = true;
    lease->metadata->resourceversion = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static json_t *open_stored(struct lease lease, struct opened *stored)
{
    *stored = open_lease(lease.value);
    if (stored->lease)
        set_version(stored->lease, lease.revision);
    return lease_json(stored->lease);
}

json_t *lease_metadata(struct lease lease)
{
    return js_get(open_stored(lease, &(struct opened){0}), "metadata");
}

static bool encode(struct lease lease, enum lease_format format, bool is_metadata, struct buf *out)
{
    struct opened stored;
    json_t *object = open_stored(lease, &stored);

    if (!object || !format)
        return false;
    if (is_metadata) {
        js_del(object, "spec");
        js_set_str(object, "apiVersion", METADATA_API);
        js_set_str(object, "kind", METADATA_KIND);
        stored.lease->spec = NULL;
        stored.envelope->type->api_version = METADATA_API;
        stored.envelope->type->kind = METADATA_KIND;
    }
    if (format == LEASE_JSON)
        buf_printf(out, "%s\n", js_dump(object));
    else
        envelope_close(stored.envelope, &stored.lease->base, out);
    return true;
}

bool lease_encode(struct lease lease, enum lease_format format, struct buf *out)
{
    return encode(lease, format, false, out);
}

bool lease_encode_metadata(struct lease lease, enum lease_format format, struct buf *out)
{
    return encode(lease, format, true, out);
}

/* Only in the one form that the API server writes. */
static Kube__MicroTime *parse_micro_time(const char *text)
{
    Kube__MicroTime *time = grpc_message(&kube__micro_time__descriptor);
    const char *dot = strchr(text, '.');
    int64_t micros;

    if (!dot || strlen(dot) != strlen(".000000Z") ||
        !text_to_int(scratch_strndup(dot + 1, 6), &micros))
        return NULL;
    time->has_seconds = time->has_nanos = true;
    time->seconds = clock_parse(text) / SECOND;
    time->nanos = (int32_t)micros * 1000;
    return js_is(micro_time_json(time), "", text) ? time : NULL;
}

/* Without what the API server takes from the path, or keeps when it is left out. */
static json_t *essence(json_t *lease, const json_t *sent)
{
    static const char *const implied[] = {"apiVersion",
                                          "kind",
                                          "metadata.managedFields",
                                          "metadata.namespace",
                                          "metadata.creationTimestamp",
                                          "metadata.uid"};

    for (size_t i = 0; i < COUNT(implied); i++)
        if (!js_get(sent, implied[i]))
            js_del(lease, implied[i]);
    js_del(lease, "spec.renewTime");
    return lease;
}

bool lease_renew(struct lease lease, enum lease_format format, struct span body, struct buf *out)
{
    struct opened stored;
    json_t *current = open_stored(lease, &stored), *sent = NULL;

    if (format == LEASE_PROTOBUF)
        sent = lease_json(open_lease(body).lease);
    else if (format == LEASE_JSON && body.len)
        sent = json_loadb(body.start, body.len, JSON_REJECT_DUPLICATES, NULL);

    Kube__MicroTime *time = parse_micro_time(js_str(sent, "spec.renewTime"));
    if (!current || !time || !json_equal(essence(current, sent), essence(sent, sent)))
        return false;
    stored.lease->spec->renewtime = time;
    set_version(stored.lease, 0);
    envelope_close(stored.envelope, &stored.lease->base, out);
    return true;
}
