#include "cli/common_flags.h"

#include "base/log.h"
#include "contract/names.h"
#include "kube/dns_name.h"
#include "spec/settings.h"
#include "tenant/state/replaced.h"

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
    const char *given = flags_get(args, "name");
    char own[HOST_NAME_MAX + 1] = "";

    gethostname(own, HOST_NAME_MAX);

    const char *name = given ? given : text_lower(own);
    if (is_dns_subdomain(name))
        return name;
    if (!given)
        return err_null(err, ERR_USAGE,
                        "this machine's name, \"%s\", cannot be a Node's; give --name", name);
    flags_reject(args, "name", "lower-case letters, digits, dots and dashes", err);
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

static bool check_file(const struct args *args, const char *flag, struct err *err)
{
    const char *path = flags_get(args, flag);

    return !path || !access(path, R_OK) || err_errno(err, "read --%s %s", flag, path);
}

bool etcd_flags_read(const struct args *args, struct etcd_options *options, struct err *err)
{
    const char *servers = flags_get(args, "etcd-servers");

    *options =
        (struct etcd_options){flags_get(args, "etcd-cafile"), flags_get(args, "etcd-certfile"),
                              flags_get(args, "etcd-keyfile"), flags_get(args, "etcd-prefix")};

    bool has_tls = options->ca_file || options->cert_file || options->key_file;
    if (!servers && (has_tls || options->prefix))
        return err_set(err, ERR_USAGE, "the --etcd-* flags need --etcd-servers");
    if (!options->cert_file != !options->key_file)
        return err_set(err, ERR_USAGE, "give --etcd-certfile and --etcd-keyfile together");
    if (has_tls && strstr(servers, "http://"))
        return flags_reject(args, "etcd-servers", "https URLs, since certificates are given", err);
    if (options->prefix && !names_is_etcd_prefix(options->prefix))
        return flags_reject(args, "etcd-prefix", "a path such as /tenants/blue", err);
    return check_etcd_servers(args, err) && check_file(args, "etcd-cafile", err) &&
           check_file(args, "etcd-certfile", err) && check_file(args, "etcd-keyfile", err);
}

bool monitoring_apply(const struct args *args, struct address *health_listen, struct err *err)
{
    enum log_level level;

    if (!address_parse(health_listen, flags_get(args, "health-listen")))
        return flags_reject(args, "health-listen",
                            "an IP address and a port, such as 127.0.0.1:8443", err);
    if (!log_parse_level(flags_get(args, "log-level"), &level))
        return flags_reject(args, "log-level", "debug, info, warn or error", err);
    log_set_level(level);
    log_set_json(text_eq(flags_get(args, "log-format"), "json"));
    return true;
}

bool session_open(struct session *session, const struct args *args, const char *namespace_flag,
                  struct err *err)
{
    session->namespace = flags_get(args, namespace_flag);
    return (!session->namespace || settings_check_namespace(session->namespace, err)) &&
           session_connect(session, "host", flags_get(args, "kubeconfig"),
                           flags_get(args, "context"), err);
}

bool session_open_timed(struct session *session, const struct args *args, struct err *err)
{
    return flags_duration(args, "timeout", 1, INT64_MAX, "a duration such as 10m",
                          &session->timeout, err) &&
           session_open(session, args, "namespace", err);
}
