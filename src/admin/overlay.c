#include "admin/overlay.h"

#include "base/digest.h"
#include "contract/names.h"
#include "kube/object.h"
#include "kube/quantity.h"

/* {"format": 1, "fields": the outline of what was wanted} */
#define ANNOTATION_APPLIED NAMES_DOMAIN "/applied"
#define QUANTITY_MAPS "requests limits hard default defaultRequest max"

enum {
    FORMAT = 1,
    DIGITS = 8
};

/* Its maps, with a hash for each list and 0 for anything else. */
static json_t *outline(const json_t *value)
{
    json_t *fields = json_object();

    if (json_is_array(value))
        return js_string(digest_text(DIGITS, js_dump(value), NULL));
    if (!json_is_object(value))
        return json_integer(0);
    JS_EACH_KEY (key, member, value)
        json_object_set(fields, key, outline(member));
    return fields;
}

/* Whether `have` is `want`, but for fields added to it. `parent` is the key of the map around. */
static bool covers(const json_t *have, const json_t *want, const char *parent, const char *name)
{
    if (json_is_object(want)) {
        JS_EACH_KEY (key, member, want)
            if (!covers(json_object_get(have, key), member, name, key))
                return false;
        return true;
    }
    if (json_is_array(want)) {
        JS_EACH (item, want)
            if (!covers(json_array_get(have, item_index), item, "", ""))
                return false;
        return json_array_size(have) == json_array_size(want);
    }
    return json_equal(have, want) || (text_among(parent, QUANTITY_MAPS) &&
                                      quantity_equal(quantity_text(have), quantity_text(want)));
}

static void take_away(json_t *have, const json_t *before, const json_t *want)
{
    JS_EACH_KEY (key, earlier, before) {
        json_t *member = json_object_get(have, key);

        if (json_object_get(want, key))
            continue;
        take_away(member, earlier, NULL);
        if (!json_is_object(earlier) || !json_object_size(member))
            json_object_del(have, key);
    }
}

static void lay(json_t *have, const json_t *before, const json_t *want, const char *name)
{
    take_away(have, before, want);
    JS_EACH_KEY (key, wanted, want) {
        const json_t *earlier = json_object_get(before, key);
        json_t *member = json_object_get(have, key);
        /* An item that lost a field would still be covered. */
        bool is_new_list = json_is_array(wanted) && !json_equal(earlier, outline(wanted));

        if (json_is_object(wanted) && json_is_object(member))
            lay(member, earlier, wanted, key);
        else if (is_new_list || !covers(member, wanted, name, key))
            json_object_set(have, key, js_copy(wanted));
    }
}

json_t *overlay_onto(const json_t *current, const json_t *wanted)
{
    const json_t *record = js_parse_text(obj_annotation(current, ANNOTATION_APPLIED));
    json_t *desired = js_copy(current), *fields = outline(wanted);

    lay(desired, js_int(record, "format") == FORMAT ? js_get(record, "fields") : NULL, wanted, "");
    js_del_fields(fields, "apiVersion kind metadata.name metadata.namespace");
    obj_set_annotation(desired, ANNOTATION_APPLIED,
                       js_dump(json_pack("{si so}", "format", FORMAT, "fields", fields)));
    return desired;
}
