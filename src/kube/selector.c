#include "kube/selector.h"

#include "base/buf.h"

#include <string.h>

bool selector_map_matches(const json_t *required, const json_t *labels)
{
    JS_EACH_KEY (key, value, required)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    return true;
}

bool selector_requirement_matches(const json_t *requirement, const json_t *labels)
{
    const char *test = js_str(requirement, "operator");
    const char *value = json_string_value(json_object_get(labels, js_str(requirement, "key")));
    const json_t *values = js_get(requirement, "values");
    int64_t number, bound;

    if (text_among(test, "In NotIn"))
        return (value && js_find(values, "", value)) == text_eq(test, "In");
    if (text_among(test, "Exists DoesNotExist"))
        return (value != NULL) == text_eq(test, "Exists");
    if (!value || !text_to_int(value, &number) ||
        !text_to_int(js_str(json_array_get(values, 0), ""), &bound))
        return false;
    return (text_eq(test, "Gt") && number > bound) || (text_eq(test, "Lt") && number < bound);
}

static bool all_match(const json_t *requirements, const json_t *values)
{
    JS_EACH (requirement, requirements)
        if (!selector_requirement_matches(requirement, values))
            return false;
    return true;
}

bool selector_matches(const json_t *selector, const json_t *labels)
{
    return json_is_object(selector) && all_match(js_get(selector, "matchExpressions"), labels) &&
           selector_map_matches(js_get(selector, "matchLabels"), labels);
}

static bool take(const char **at, const char *token)
{
    *at += strspn(*at, " ");
    if (!text_starts(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

static const char *take_word(const char **at)
{
    const char *start = *at + strspn(*at, " ");

    *at = start + strcspn(start, " ,=!()<>");
    return scratch_strndup(start, *at - start);
}

static bool take_values(const char **at, json_t *requirement)
{
    if (!take(at, "("))
        return false;
    do
        js_append(requirement, "values", js_string(take_word(at)));
    while (take(at, ","));
    return take(at, ")");
}

static bool take_requirement(const char **at, json_t *selector)
{
    const char *test = take(at, "!") ? "DoesNotExist" : NULL, *key = take_word(at);
    json_t *requirement = json_pack("{so}", "key", js_string(key));

    if (!test && (take(at, "==") || take(at, "="))) {
        const char *value = take_word(at);

        if (!js_entry(selector, "matchLabels", key))
            return *key &&
                   !json_object_set(js_ensure(selector, "matchLabels"), key, js_string(value));
        test = "In";
        js_append(requirement, "values", js_string(value));
    } else if (!test && take(at, "!=")) {
        test = "NotIn";
        js_append(requirement, "values", js_string(take_word(at)));
    } else if (!test) {
        test = take(at, "in") ? "In" : take(at, "notin") ? "NotIn" : "Exists";
        if (!text_eq(test, "Exists") && !take_values(at, requirement))
            return false;
    }
    js_set_str(requirement, "operator", test);
    js_append(selector, "matchExpressions", requirement);
    return *key;
}

json_t *selector_parse(const char *text)
{
    json_t *selector = json_object();

    if (!*text)
        return selector;
    do {
        if (!take_requirement(&text, selector))
            return NULL;
    } while (take(&text, ","));
    return *text ? NULL : selector;
}

const char *selector_format(const json_t *selector)
{
    const json_t *labels = js_get(selector, "matchLabels");
    AUTO_BUF struct buf out = {0};

    JS_EACH (key, js_keys(labels))
        buf_printf(&out, "%s%s=%s", out.len ? "," : "", js_str(key, ""),
                   js_str(json_object_get(labels, js_str(key, "")), ""));
    JS_EACH (requirement, js_get(selector, "matchExpressions")) {
        const char *opening = js_is(requirement, "operator", "In") ? " in (" : " notin (";

        buf_printf(&out, "%s%s%s", out.len ? "," : "",
                   js_is(requirement, "operator", "DoesNotExist") ? "!" : "",
                   js_str(requirement, "key"));
        JS_EACH (value, js_get(requirement, "values"))
            buf_printf(&out, "%s%s", value_index ? "," : opening, js_str(value, ""));
        if (js_len(requirement, "values"))
            buf_add_char(&out, ')');
    }
    return buf_scratch(&out);
}

bool selector_node_matches(const json_t *selector, const char *name, const json_t *labels)
{
    JS_EACH (term, js_get(selector, "nodeSelectorTerms"))
        if ((js_len(term, "matchExpressions") || js_len(term, "matchFields")) &&
            all_match(js_get(term, "matchExpressions"), labels) &&
            all_match(js_get(term, "matchFields"), json_pack("{ss}", "metadata.name", name)))
            return true;
    return !selector;
}
