#include "kube/dns_name.h"

#include <string.h>

enum {
    MAX_LABEL = 63,
    MAX_SUBDOMAIN = 253,
};

/* Where the label at the start of `text` ends, or NULL if there is none. */
static const char *skip_label(const char *text)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");

    return len && len <= MAX_LABEL && text[0] != '-' && text[len - 1] != '-' ? text + len : NULL;
}

bool is_dns_label(const char *text)
{
    const char *end = skip_label(text);

    return end && !*end;
}

bool is_dns_subdomain(const char *text)
{
    const char *end = skip_label(text);

    while (end && *end == '.')
        end = skip_label(end + 1);
    return end && !*end && end - text <= MAX_SUBDOMAIN;
}
