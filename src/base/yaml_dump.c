#include "base/buf.h"
#include "base/yaml.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

static int collect(void *out, unsigned char *bytes, size_t len)
{
    buf_add(out, bytes, len);
    return 1;
}

/* Readers differ on what looks like a number, a date or a truth value. */
static bool may_be_plain(const char *text)
{
    return (isalpha((unsigned char)*text) || *text == '/') &&
           !text_among(text, "y Y yes Yes YES n N no No NO true True TRUE false False FALSE on On "
                             "ON off Off OFF null Null NULL");
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, bool plain)
{
    yaml_event_t event;

    if (yaml_scalar_event_initialize(
            &event, NULL, NULL, (const yaml_char_t *)text, (int)strlen(text), 1, 1,
            plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE))
        yaml_emitter_emit(emitter, &event);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value)
{
    yaml_event_t event;

    if (json_is_object(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        JS_EACH_KEY (key, member, value) {
            emit_scalar(emitter, key, may_be_plain(key));
            emit_value(emitter, member);
        }
        yaml_mapping_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_array(value)) {
        yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        JS_EACH (item, value)
            emit_value(emitter, item);
        yaml_sequence_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_string(value)) {
        emit_scalar(emitter, js_str(value, ""), may_be_plain(js_str(value, "")));
    } else {
        emit_scalar(emitter, js_dump(value), true);
    }
}

const char *yaml_dump(const json_t *value)
{
    AUTO_BUF struct buf out = {0};
    yaml_emitter_t emitter;
    yaml_event_t event;

    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, collect, &out);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1);
    yaml_emitter_emit(&emitter, &event);
    emit_value(&emitter, value);
    yaml_document_end_event_initialize(&event, 1);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    return buf_scratch(&out);
}
