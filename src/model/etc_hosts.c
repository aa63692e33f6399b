#include "model/etc_hosts.h"

#include "base/buf.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

const char *etc_hosts_with_name(const char *kubelets, const char *hostname, const char *fqdn)
{
    AUTO_BUF struct buf out = {0};
    bool is_own = false;

    for (const char *rest = kubelets; *rest;) {
        const char *line = scratch_strndup(rest, strcspn(rest, "\n")), *tab = strchr(line, '\t');

        rest += strlen(line) + (rest[strlen(line)] != '\0');
        if (is_own && tab && isxdigit((unsigned char)*line)) {
            bool is_known = text_eq(tab + 1, hostname) || text_eq(tab + 1, fqdn);

            buf_printf(&out, "%.*s\t%s\t%s%s\n", (int)(tab - line), line, fqdn, hostname,
                       is_known ? "" : tab);
        } else {
            is_own = text_ends(line, "ip6-allrouters");
            buf_printf(&out, "%s\n", line);
        }
    }
    return buf_scratch(&out);
}
