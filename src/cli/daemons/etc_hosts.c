#include "model/etc_hosts.h"
#include "base/file.h"
#include "cli/command.h"
#include "kube/well_known.h"

#include <string.h>

enum {
    MAX_SIZE = 4 << 20
};

static bool run(const struct args *args, struct err *err)
{
    AUTO_BUF struct buf kubelets = {0};

    if (!file_read(HOSTS_FILE, MAX_SIZE, &kubelets, err))
        return false;

    const char *text =
        etc_hosts_with_name(buf_str(&kubelets), args->operands[0], args->operands[1]);
    return file_replace(args->operands[2], text, strlen(text), 0644, err);
}

const struct command etc_hosts_command = {
    .name = "etc-hosts",
    .summary = "Copy a pod's /etc/hosts and add its full name, as the helper container does",
    .operands = "HOSTNAME FULL-NAME FILE",
    .min_operands = 3,
    .max_operands = 3,
    .flags = (const struct flag[]){{0}},
    .example = "sublet etc-hosts web-0 web-0.web.default.svc.cluster.local /tmp/hosts",
    .run = run,
};
