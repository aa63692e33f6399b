#include "cli/etcd_flags.h"

#include "base/text.h"
#include "cli/checks.h"
#include "contract/names.h"

#include <string.h>
#include <unistd.h>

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
