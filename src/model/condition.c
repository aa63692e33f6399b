#include "model/condition.h"

json_t *condition_find(const json_t *object, const char *type)
{
    return js_find(js_get(object, "status.conditions"), "type", type);
}

bool condition_is_true(const json_t *object, const char *type)
{
    return js_is(condition_find(object, type), "status", "True");
}

void condition_put(json_t *object, json_t *condition)
{
    json_t *conditions = js_get(object, "status.conditions");

    JS_EACH (old, conditions) {
        if (js_is(old, "type", js_str(condition, "type"))) {
            json_array_set(conditions, old_index, condition);
            return;
        }
    }
    js_append(object, "status.conditions", condition);
}

json_t *condition_set(json_t *object, const char *type, const char *status, const char *reason,
                      const char *message)
{
    json_t *condition = json_pack("{ss ss}", "type", type, "status", status);

    js_set_str(condition, "reason", reason && *reason ? reason : NULL);
    js_set_str(condition, "message", message && *message ? message : NULL);
    condition_put(object, condition);
    return condition;
}

void condition_remove(json_t *object, const char *type)
{
    json_t *conditions = js_get(object, "status.conditions");

    for (size_t i = json_array_size(conditions); i > 0; i--)
        if (js_is(json_array_get(conditions, i - 1), "type", type))
            json_array_remove(conditions, i - 1);
}
