#include "config/checks.h"

#include "kube/dns_name.h"
#include "kube/object.h"
#include "net/address.h"
#include "net/url.h"

#include <string.h>

const char *check_dns_name(const json_t *value)
{
    return is_dns_subdomain(js_str(value, "")) ? NULL
                                               : "a DNS name in lower case, without a final dot";
}

const char *check_key(const json_t *value)
{
    const char *key = js_str(value, ""), *slash = strchr(key, '/');

    return slash && is_dns_subdomain(key_namespace(key)) && is_dns_subdomain(slash + 1)
               ? NULL
               : "NAMESPACE/NAME";
}

const char *check_port(const json_t *value)
{
    return js_int(value, "") >= 0 && js_int(value, "") <= UINT16_MAX ? NULL : "a port, or 0";
}

const char *check_certificate_name(const json_t *value)
{
    const char *name = js_str(value, "");

    name += text_starts(name, "*.") ? strlen("*.") : 0;
    return address_from_ip(&(struct address){0}, js_str(value, ""), 0) || is_dns_subdomain(name)
               ? NULL
               : "a DNS name in lower case, *.NAME, or an IP address";
}

const char *check_server_url(const json_t *value)
{
    const char *text = js_str(value, "");
    struct url url;

    return text_starts(text, "https://") && !text[strspn(text, LETTERS ".-:/[]")] &&
                   url_parse(text, &url) && !*url.path &&
                   !check_certificate_name(js_string(url.host))
               ? NULL
               : "https://HOST or https://HOST:PORT, in lower case";
}

/* It must leave room for any namespace in front. */
const char *check_router_domain(const json_t *value)
{
    return is_dns_subdomain(scratch_printf("%063d.%s", 0, js_str(value, "")))
               ? NULL
               : "a DNS name in lower case, such as k8s.example.com, of at most 189 characters";
}
