/* The short texts in a tenant's objects and in flags, and time zone files. */
#include "base/calendar/cron.h"
#include "base/calendar/zone.h"
#include "base/clock.h"
#include "controllers/workloads/job/indexes.h"
#include "fuzz/fuzz.h"
#include "inspect/noise.h"
#include "kube/quantity.h"
#include "kube/selector.h"
#include "model/kube_version.h"
#include "net/address.h"
#include "net/certificate.h"
#include "net/cidr.h"
#include "net/jwt.h"
#include "net/resolv_conf.h"
#include "net/url.h"
#include "node/container/registry.h"
#include "node/resources/threshold.h"

#include <string.h>

#define NOW (INT64_C(1900000000) * SECOND)

static void read_quantity(const char *text)
{
    struct quantity quantity, again;

    if (quantity_parse(text, &quantity))
        REQUIRE(quantity_parse(quantity_format(quantity), &again) && again.nanos == quantity.nanos);
    else
        REQUIRE(!quantity_millis(text));
}

static void read_selector(const char *text)
{
    const json_t *selector = selector_parse(text);

    REQUIRE(!selector || selector_parse(selector_format(selector)));
    selector_matches(selector, json_pack("{ss}", "a", "1"));
}

static void follow_schedule(const struct cron *cron)
{
    int64_t next = cron_next(cron, NOW);

    REQUIRE(!next || (next > NOW && cron_latest(cron, NOW, next) == next));
}

static void read_times(const char *text, const uint8_t *bytes, size_t len)
{
    struct err err;
    struct cron cron;
    struct zone *zone = zone_parse(bytes, len, &err);
    int64_t duration, time = clock_parse(text);

    clock_parse_duration(text, &duration);
    REQUIRE(time <= 0 || *clock_format(time));
    cron_zone_name(text);
    if (cron_parse(&cron, zone ? "30 2 * * *" : text, &err)) {
        cron.zone = zone;
        zone ? (void)cron_next(&cron, NOW) : follow_schedule(&cron);
    }
    if (zone)
        REQUIRE(*zone_format(zone, NOW));
    free(zone);
}

static void read_addresses(const char *text)
{
    struct address address, again;
    struct cidr range;
    struct url url;
    const char *host;
    uint16_t port;

    if (address_parse(&address, text))
        REQUIRE(address_parse(&again, address_text(&address)));
    address_split(text, &host, &port);
    if (cidr_parse(text, &range))
        REQUIRE(!*cidr_pick(text, 7) || cidr_contains(text, cidr_pick(text, 7)));
    else
        REQUIRE(!cidr_is_public(text));
    if (url_parse(text, &url))
        url_is_loopback(&url);
}

static void read_text(const char *text)
{
    struct certificate_request request;
    struct kube_version version;
    const char *escaped = text_url_escape(text);

    REQUIRE(!strpbrk(text_one_line(text), "\r\n\x1b"));
    REQUIRE(!strpbrk(escaped, "/?#& \r\n"));
    REQUIRE(strlen(text_cut(text, 9)) <= 9);
    REQUIRE(text_eq(text_unbase64(text_base64(text, strlen(text)), NULL), text));
    text_unbase64(text, NULL);
    kube_version_parse(text, &version);
    certificate_read_request(text, &request);
}

static void read_indexes(const char *text)
{
    struct indexes set = indexes_parse(text, 100000);
    struct indexes again = indexes_parse(indexes_format(&set), 100000);

    REQUIRE(indexes_count(&set) == indexes_count(&again) && indexes_count(&set) <= 100000);
}

static void read_node_settings(const char *text)
{
    const char *image = registry_tagged(text);

    REQUIRE(!image || text_starts(image, text));
    thresholds_parse(text);
    resolv_conf_values(text, "search");
    jwt_claims(text);
}

static void read_noise(const char *text)
{
    REQUIRE(noise_same_words(scratch_printf("%s,a", text), scratch_printf("a,%s", text)));
    noise_gains_version(noise_without_times(text, NOW), noise_without_versions(text), "12");
    noise_names_version(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    const char *text = scratch_strndup((const char *)bytes, len);

    read_quantity(text);
    read_selector(text);
    read_times(text, bytes, len);
    read_addresses(text);
    read_text(text);
    read_indexes(text);
    read_node_settings(text);
    read_noise(text);
    return 0;
}
