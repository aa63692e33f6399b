#include "convert/conversion.h"

#include "spec/settings.h"

enum {
    MAX_SHOWN_KEY = 100
};

struct conversion conversion_member(const struct conversion *it, const char *key)
{
    struct conversion inner = *it;

    inner.path =
        scratch_printf("%s%s%s", it->path, *it->path ? "." : "", text_cut(key, MAX_SHOWN_KEY));
    inner.line = yaml_key_line(it->tree, it->value, key, it->line);
    inner.parent = it->value;
    inner.value = json_object_get(it->value, key);
    return inner;
}

struct conversion conversion_item(const struct conversion *it, size_t index)
{
    struct conversion inner = *it;

    inner.path = scratch_printf("%s[%zu]", it->path, index);
    inner.line = yaml_item_line(it->tree, it->value, index, it->line);
    inner.parent = it->value;
    inner.value = json_array_get(it->value, index);
    return inner;
}

/* Only the new value is checked, so that a list costs no more than its length. The keys of a backup
 * are valid only beside its URL. */
static bool is_accepted(const struct conversion *it, const char *setting, json_t *value,
                        struct err *err)
{
    json_t *alone = json_object();

    js_copy_fields(alone, it->settings, "config.backup.url");
    js_set(alone, setting, value);
    return settings_check(alone, err);
}

bool conversion_put(const struct conversion *it, const char *setting, const json_t *value)
{
    json_t *before = js_get(it->settings, setting), *copy = js_copy(value);
    struct err err;
    bool ok;

    js_drop_nulls(copy);
    {
        SCRATCH;
        ok = is_accepted(it, setting, js_copy(copy), &err);
    }
    if (!ok)
        conversion_note(it, scratch_printf("is left out: %s", err.text));
    else if (json_array_extend(before, copy) && json_object_update(before, copy))
        js_set(it->settings, setting, copy);
    return ok;
}

void conversion_note(const struct conversion *it, const char *message)
{
    json_array_append(it->notes, json_pack("{si so so}", "line", it->line, "key",
                                           js_string(it->path), "message", js_string(message)));
}

void conversion_no_equal(const struct conversion *it, const char *advice)
{
    conversion_note(it, advice ? scratch_printf("has no equal: %s", advice) : "has no equal");
}

void conversion_no_equal_but(const struct conversion *it, const char *known)
{
    JS_EACH_KEY (key, member, it->value) {
        const struct conversion inner = conversion_member(it, key);

        if (!text_among(key, known) && !conversion_is_empty(member))
            conversion_no_equal(&inner, NULL);
    }
}

bool conversion_is_empty(const json_t *value)
{
    JS_EACH_KEY (key, member, value)
        if (!conversion_is_empty(member))
            return false;
    if (json_is_string(value))
        return !json_string_length(value);
    return !json_is_boolean(value) && !json_is_number(value) && !json_array_size(value);
}

bool conversion_is(const json_t *value, bool truth)
{
    return json_is_boolean(value) ? json_is_true(value) == truth
                                  : js_is(value, "", truth ? "true" : "false");
}
