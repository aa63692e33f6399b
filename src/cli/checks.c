#include "cli/checks.h"

#include "base/text.h"
#include "kube/dns_name.h"
#include "model/kube_version.h"
#include "tenant/state/replaced.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define LABEL_RULE "lower-case letters, digits and inner hyphens"

enum {
    MAX_LABEL = 63,
    MAX_NAME = MAX_LABEL - (sizeof "sublet-" - 1),
};

static bool check_label(const struct args *args, const char *flag, int limit, struct err *err)
{
    const char *text = flags_get(args, flag);

    if (!text || (strlen(text) <= (size_t)limit && is_dns_label(text)))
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

bool check_kube_version(const struct args *args, struct err *err)
{
    const char *text = flags_get(args, "kube-version");
    struct kube_version version;

    if (text && flags_get(args, "kube-bin"))
        return err_set(err, ERR_USAGE, "give --kube-bin or --kube-version, not both");
    return !text || (kube_version_parse(text, &version) && kube_version_is_supported(version)) ||
           flags_reject(args, "kube-version", KUBE_SUPPORTED ", such as 1.32 or 1.32.3", err);
}

const char *check_node_name(const struct args *args, struct err *err)
{
    const char *name = flags_get(args, "name");

    if (!name) {
        char *own = scratch_alloc(HOST_NAME_MAX + 1);

        gethostname(own, HOST_NAME_MAX);
        for (char *letter = own; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        name = own;
    }

    if (is_dns_subdomain(name))
        return name;
    if (flags_get(args, "name"))
        flags_reject(args, "name", "lower-case letters, digits, dots and dashes", err);
    else
        err_set(err, ERR_USAGE, "this machine's name, \"%s\", cannot be a Node's; give --name",
                name);
    return NULL;
}

bool check_kept_snapshot(const struct args *args, const char *before_restore,
                         struct kept_snapshot *kept, struct err *err)
{
    const char *back = flags_get(args, "back");

    *kept = (struct kept_snapshot){flags_get(args, "before-upgrade"),
                                   flags_get(args, before_restore) != NULL};
    if (kept->before_upgrade && kept->restores_back)
        return err_set(err, ERR_USAGE, "give --before-upgrade or --%s, not both", before_restore);
    if (back && !kept->restores_back)
        return err_set(err, ERR_USAGE, "--back works only with --%s", before_restore);
    return !back ||
           (text_to_int(back, &kept->restores_back) && kept->restores_back >= 1 &&
            kept->restores_back <= REPLACED_KEPT) ||
           flags_reject(args, "back", scratch_printf("from 1 to %d", REPLACED_KEPT), err);
}
