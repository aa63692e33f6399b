#include "cli/checks.h"

#include "base/text.h"

#include <string.h>

#define LABEL_RULE "lower-case letters, digits and inner hyphens"

enum {
    MAX_LABEL = 63,
    MAX_NAME = MAX_LABEL - (sizeof "sublet-" - 1),
};

static bool check_label(const struct args *args, const char *flag, int limit, struct err *err)
{
    const char *text = flags_get(args, flag);

    if (!text || (strlen(text) <= (size_t)limit && *text != '-' && !text_ends(text, "-") &&
                  !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-")]))
        return true;
    return flags_reject(args, flag, scratch_printf("at most %d " LABEL_RULE, limit), err);
}

bool check_tenant_names(const struct args *args, struct err *err)
{
    return check_label(args, "name", MAX_NAME, err) &&
           check_label(args, "host-namespace", MAX_LABEL, err);
}

bool check_absent(const struct args *args, const char *flags, const char *form, struct err *err)
{
    for (const char *flag; (flag = text_next(&flags, ' '));)
        if (flags_get(args, flag))
            return err_set(err, ERR_USAGE, "--%s works only with %s", flag, form);
    return true;
}

bool check_etcd_servers(const struct args *args, struct err *err)
{
    const char *urls = flags_get(args, "etcd-servers");

    for (const char *url; urls && (url = text_next(&urls, ','));) {
        const char *end = strstr(url, "://");

        if (!end || !end[3] ||
            !text_among(scratch_strndup(url, end - url), "http https unix unixs"))
            return flags_reject(args, "etcd-servers", "URLs such as http://127.0.0.1:2379", err);
    }
    return true;
}
