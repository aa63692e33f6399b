#include "sync/messages.h"

#include "base/buf.h"

#include <string.h>

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
enum {
    MAX_NAME = 253
};

/* Any string in the object may be a name, so that no kind needs a list of its references here. */
static void collect_names(const struct syncer *syncer, const char *namespace, const json_t *value,
                          json_t *names)
{
    if (json_is_string(value) && json_string_length(value) <= MAX_NAME)
        json_object_set(names, names_host(syncer->name, namespace, js_str(value, "")),
                        (json_t *)value);
    JS_EACH (item, value)
        collect_names(syncer, namespace, item, names);
    JS_EACH_KEY (key, member, value)
        collect_names(syncer, namespace, member, names);
}

const char *message_to_tenant(const struct syncer *syncer, const char *message,
                              const json_t *subject)
{
    const char *namespace = obj_namespace(subject);
    AUTO_BUF struct buf out = {0};
    json_t *names = NULL;

    if (!*namespace)
        return message;
    while (*message) {
        size_t len = strspn(message, WORD_LETTERS);
        const char *word = scratch_strndup(message, len ? len : 1);

        message += strlen(word);
        if (!names && names_looks_like_host(word)) {
            names = json_object();
            collect_names(syncer, namespace, js_get(subject, "metadata.name"), names);
            collect_names(syncer, namespace, js_get(subject, "spec"), names);
        }
        if (text_eq(word, syncer->host->namespace))
            word = namespace;
        else if (json_object_get(names, word))
            word = json_string_value(json_object_get(names, word));
        buf_add_str(&out, word);
    }
    return buf_scratch(&out);
}
