#include "node/cri/message.h"

#include <assert.h>

static bool is_map(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_MESSAGE &&
           text_eq(((const ProtobufCMessageDescriptor *)field->descriptor)->short_name, "Entry");
}

static size_t item_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return sizeof(int64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        return sizeof(int32_t);
    }
}

static void store(const ProtobufCFieldDescriptor *field, void *at, const json_t *value)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        *(ProtobufCMessage **)at = message_from_json(field->descriptor, value);
    else if (field->type == PROTOBUF_C_TYPE_STRING)
        *(const char **)at = js_str(value, "");
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        *(ProtobufCBinaryData *)at =
            (ProtobufCBinaryData){json_string_length(value), (uint8_t *)js_str(value, "")};
    else if (field->type == PROTOBUF_C_TYPE_BOOL)
        *(protobuf_c_boolean *)at = json_is_true(value);
    else if (item_size(field) == sizeof(int64_t))
        *(int64_t *)at = json_integer_value(value);
    else
        *(int32_t *)at = (int32_t)json_integer_value(value);
}

static json_t *map_entries(const json_t *map)
{
    json_t *entries = json_array();

    JS_EACH_KEY (key, value, map)
        json_array_append(entries, json_pack("{ss so}", "key", key, "value", value));
    return entries;
}

ProtobufCMessage *message_from_json(const ProtobufCMessageDescriptor *type, const json_t *fields)
{
    char *message = grpc_message(type);

    JS_EACH_KEY (name, value, fields) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(type, name);

        assert(field);
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            store(field, message + field->offset, value);
            continue;
        }

        const json_t *list = is_map(field) ? map_entries(value) : value;
        char *items = scratch_alloc(json_array_size(list) * item_size(field) + 1);

        JS_EACH (item, list)
            store(field, items + item_index * item_size(field), item);
        *(size_t *)(message + field->quantifier_offset) = json_array_size(list);
        *(char **)(message + field->offset) = items;
    }
    return (ProtobufCMessage *)message;
}

static json_t *load(const ProtobufCFieldDescriptor *field, const void *at)
{
    const ProtobufCBinaryData *bytes = at;

    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return *(void *const *)at ? message_to_json(*(ProtobufCMessage *const *)at) : NULL;
    case PROTOBUF_C_TYPE_STRING:
        return js_string(*(const char *const *)at);
    case PROTOBUF_C_TYPE_BYTES:
        return js_string(bytes->len ? scratch_strndup((const char *)bytes->data, bytes->len) : "");
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)at);
    default:
        return json_integer(item_size(field) == sizeof(int64_t) ? *(const int64_t *)at
                                                                : *(const int32_t *)at);
    }
}

static json_t *load_list(const ProtobufCFieldDescriptor *field, const char *message)
{
    size_t count = *(const size_t *)(message + field->quantifier_offset);
    const char *items = *(const char *const *)(message + field->offset);
    json_t *list = is_map(field) ? json_object() : json_array();

    for (size_t i = 0; i < count; i++) {
        json_t *item = load(field, items + i * item_size(field));

        if (json_is_object(list))
            json_object_set(list, js_str(item, "key"), js_string(js_str(item, "value")));
        else
            json_array_append(list, item);
    }
    return count ? list : NULL;
}

static bool is_default(const json_t *value)
{
    return !value || json_is_false(value) ||
           (json_is_integer(value) && !json_integer_value(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

json_t *message_to_json(const ProtobufCMessage *message)
{
    json_t *fields = json_object();

    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        json_t *value = field->label == PROTOBUF_C_LABEL_REPEATED
                            ? load_list(field, (const char *)message)
                            : load(field, (const char *)message + field->offset);

        if (!is_default(value))
            json_object_set(fields, field->name, value);
    }
    return fields;
}
