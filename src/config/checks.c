#include "config/checks.h"

#include "base/bech32.h"
#include "base/calendar/cron.h"
#include "base/clock.h"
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

const char *check_host_key(const json_t *value)
{
    return check_key(value) && check_dns_name(value) ? "NAME or NAMESPACE/NAME" : NULL;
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

const char *check_bucket_url(const json_t *value)
{
    const char *url = js_str(value, "");
    const char *bucket = text_starts(url, "s3://") ? url + strlen("s3://") : "";
    const char *path = bucket + strspn(bucket, LETTERS "._-");
    const char *closed = scratch_printf("%s/", path);

    /* Servers and proxies differ on what such steps mean. */
    return strspn(bucket, LETTERS) && *closed == '/' && !strstr(path, "//") &&
                   !strstr(closed, "/./") && !strstr(closed, "/../") &&
                   text_eq(text_one_line(path), path)
               ? NULL
               : "s3://BUCKET/PATH, without control characters or steps that are empty, . or ..";
}

const char *check_age_recipient(const json_t *value)
{
    uint8_t key[32];

    return bech32_decode(js_str(value, ""), "age", key, sizeof key)
               ? NULL
               : "a public key that starts with age1, as age-keygen -y prints it";
}

const char *check_schedule(const json_t *value)
{
    const char *schedule = js_str(value, ""), *zone_name = cron_zone_name(schedule);
    struct cron cron;
    struct err err;
    struct zone *zone = zone_name ? zone_load(zone_name, &err) : NULL;
    bool has_zone = zone != NULL;

    free(zone);
    if ((zone_name && !has_zone) || !cron_parse(&cron, schedule, &err))
        return scratch_printf("a schedule such as \"0 3 * * *\" or \"@every 6h\" (%s)", err.text);
    return cron_next(&cron, clock_now()) ? NULL : "a schedule with a day that exists";
}
