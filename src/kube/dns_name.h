/* The two forms of name that Kubernetes takes from RFC 1123. */
#pragma once

#include <stdbool.h>

/* At most 63 lower-case letters, digits and inner hyphens. */
bool is_dns_label(const char *text);
/* Labels joined by dots, and at most 253 characters. */
bool is_dns_subdomain(const char *text);
