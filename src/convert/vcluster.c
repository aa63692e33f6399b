#include "convert/vcluster.h"

#include "base/int.h"
#include "convert/keys.h"
#include "kube/quantity.h"
#include "spec/settings.h"

#include <string.h>

/* Only the values of its charts before 0.20 had these. */
#define OLD_KEYS "syncer vcluster isolation coredns storage mapServices init"

/* The key's own rule, if any. `*has_inner` is whether some key below it has one. */
static const struct key_rule *find_rule(const struct key_rule *rules, const char *path,
                                        bool *has_inner)
{
    SCRATCH;
    const char *prefix = scratch_printf("%s.", path);
    const struct key_rule *own = NULL;

    *has_inner = false;
    for (const struct key_rule *rule = rules; rule->names; rule++) {
        const char *names = rule->names;

        for (const char *name; (name = text_next(&names, ' '));) {
            const char *key = scratch_printf("%s%s%s", rule->under, *rule->under ? "." : "", name);

            own = text_eq(key, path) ? rule : own;
            *has_inner |= text_starts(key, prefix);
        }
    }
    return own;
}

static bool is_turned_on(const struct conversion *it)
{
    const json_t *enabled = json_is_object(it->value) ? js_get(it->value, "enabled") : it->value;

    if (conversion_is(enabled, true) && json_is_object(it->value))
        return true;
    if (!conversion_is(enabled, false))
        conversion_note(it, "is left out: it lacks enabled: true");
    return false;
}

static void translate(const struct key_rule *rule, const struct conversion *it)
{
    size_t notes_before = json_array_size(it->notes);

    rule->translate(it);
    if (rule->advice && json_array_size(it->notes) == notes_before &&
        !conversion_is(it->value, false))
        conversion_note(it, scratch_printf("needs more: %s", rule->advice));
}

static void convert_members(const struct key_rule *rules, const struct conversion *it,
                            bool is_feature);

static void convert_key(const struct key_rule *rules, struct conversion *it)
{
    static const struct key_rule none = {0};
    bool has_inner;
    const struct key_rule *found = find_rule(rules, it->path, &has_inner);
    const struct key_rule *rule = found ? found : &none;

    it->to = rule->to;
    if ((rule->usual && text_among(js_dump(it->value), rule->usual)) ||
        (rule->is_feature && !is_turned_on(it)))
        return;
    if (has_inner && !json_is_object(it->value))
        conversion_note(it, "is left out: it must be a mapping of \"key: value\" lines");
    else if (has_inner && (!rule->opens || rule->opens(it)))
        convert_members(rules, it, rule->is_feature);
    else if (rule->translate)
        translate(rule, it);
    else if (!rule->opens)
        conversion_no_equal(it, rule->advice);
}

static void convert_members(const struct key_rule *rules, const struct conversion *it,
                            bool is_feature)
{
    JS_EACH_KEY (key, member, it->value) {
        struct conversion inner = conversion_member(it, key);

        if (conversion_is_empty(member) || (is_feature && text_eq(key, "enabled")))
            continue;
        if (strchr(key, '.'))
            conversion_note(&inner, "is left out: write each part as a key of its own");
        else
            convert_key(rules, &inner);
    }
}

/* vCluster's own limits are higher, or absent, so a request may be above sublet's default limit. */
static void make_room_for_requests(json_t *settings)
{
    const json_t *usual = js_get(settings_complete(NULL), "pod.resources.limits");

    JS_EACH_KEY (resource, amount, js_get(settings, "pod.resources.requests"))
        if (json_object_get(usual, resource) &&
            !js_entry(settings, "pod.resources.limits", resource) &&
            quantity_exceeds(quantity_text(amount),
                             quantity_text(json_object_get(usual, resource))))
            js_set_entry(settings, "pod.resources.limits", resource, amount);
}

static int by_line(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return int_compare(js_int(a, "line"), js_int(b, "line"));
}

static bool check_sort(const struct key_rule *rules, const json_t *root, struct err *err)
{
    bool is_known = json_is_object(root) && !json_object_size(root);

    if (json_is_null(root))
        return err_set(err, ERR_INVALID, "it is empty");
    JS_EACH_KEY (key, member, root) {
        bool has_inner;

        if (text_among(key, OLD_KEYS))
            return err_set(err, ERR_INVALID,
                           "it has the key %s, so it is not for vCluster 0.20 or later; bring it "
                           "up to date with: vcluster convert config",
                           key);
        is_known |= find_rule(rules, key, &has_inner) || has_inner;
    }
    return is_known ||
           err_set(err, ERR_INVALID,
                   "it has none of a vcluster.yaml's keys, such as controlPlane or sync");
}

json_t *vcluster_convert(const struct yaml_tree *tree, struct err *err)
{
    const struct conversion whole = {tree, json_object(), json_array(), "", 1, tree->root};
    const struct key_rule *rules = keys_rules();

    if (!check_sort(rules, tree->root, err))
        return NULL;
    convert_members(rules, &whole, false);
    make_room_for_requests(whole.settings);
    js_sort(whole.notes, by_line, NULL);
    return json_pack("{so so}", "settings", whole.settings, "notes", whole.notes);
}
