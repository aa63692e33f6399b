#include "gate/audit_policy.h"

#include "base/int.h"

#include <string.h>

/* In rising order, so that "and" is the least and "or" the greatest. */
enum match {
    NO,
    PERHAPS,
    YES
};

static enum match lists(const json_t *rule, const char *field, const char *value)
{
    return !js_len(rule, field) || (value && js_contains(rule, field, value)) ? YES : NO;
}

static enum match match_path(const json_t *rule, const char *path)
{
    JS_EACH (item, js_get(rule, "nonResourceURLs")) {
        const char *pattern = js_str(item, "");
        size_t len = strlen(pattern);

        while (len && pattern[len - 1] == '*')
            len--;
        if (pattern[len] ? !strncmp(path, pattern, len) : text_eq(path, pattern))
            return YES;
    }
    return NO;
}

/* A watch has a name if its field selector gives one. */
static enum match match_resource(const json_t *entry, const struct request_info *info)
{
    enum match names = info->name || !js_len(entry, "resourceNames")
                           ? lists(entry, "resourceNames", info->name)
                           : PERHAPS;

    if (js_is(entry, "group", "*"))
        return PERHAPS;
    if (!text_eq(js_str(entry, "group"), info->group))
        return NO;
    if (!js_len(entry, "resources"))
        return YES;
    if (js_contains(entry, "resources", info->plural) || js_contains(entry, "resources", "*"))
        return names;
    return js_contains(entry, "resources", scratch_printf("%s/*", info->plural)) ? PERHAPS : NO;
}

static enum match match_subject(const json_t *rule, const struct request_info *info)
{
    enum match best = js_len(rule, "resources") ? NO : YES;

    if (js_len(rule, "resources") || js_len(rule, "namespaces")) {
        if (!info->plural)
            return NO;
        JS_EACH (entry, js_get(rule, "resources"))
            best = int_max(best, match_resource(entry, info));
        return int_min(best, lists(rule, "namespaces", info->namespace ? info->namespace : ""));
    }
    if (js_len(rule, "nonResourceURLs"))
        return info->plural ? NO : match_path(rule, info->path);
    return YES;
}

/* The first rule that matches decides. */
bool audit_policy_may_log(const json_t *rules, const struct request_info *info, const char *user)
{
    JS_EACH (rule, rules) {
        enum match match =
            int_min(*user ? lists(rule, "users", user) : YES, lists(rule, "verbs", info->verb));

        match = int_min(match, match_subject(rule, info));
        if (js_len(rule, "userGroups") || (!*user && js_len(rule, "users")))
            match = int_min(match, PERHAPS);
        if (match == YES || (match == PERHAPS && !js_is(rule, "level", "None")))
            return !js_is(rule, "level", "None");
    }
    return false;
}
