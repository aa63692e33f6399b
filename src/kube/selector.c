#include "kube/selector.h"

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

bool selector_matches(const json_t *selector, const json_t *labels)
{
    JS_EACH (requirement, js_get(selector, "matchExpressions"))
        if (!selector_requirement_matches(requirement, labels))
            return false;
    return json_is_object(selector) &&
           selector_map_matches(js_get(selector, "matchLabels"), labels);
}
