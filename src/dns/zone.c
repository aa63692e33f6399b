#include "dns/zone.h"

#include "base/digest.h"
#include "net/cidr.h"

#include <string.h>

#define SCHEMA_VERSION "1.1.0"
/* Proxies such as nginx are often told this name as their resolver. */
#define CUSTOMARY_NAME "kube-dns.kube-system"

enum {
    TTL = 5,
    MAX_ALIASES = 8,
    MAX_RECORDS = 4000, /* more cannot fit a message */
    MAX_LABELS = 5,     /* _port._protocol.service.namespace.svc */
};

struct lookup {
    const struct dns_table *table;
    const struct dns_settings *settings;
    ldns_pkt *reply;
    const ldns_rdf *owner; /* as the client spelled it */
    ldns_rr_type type;
    const char *alias;
    struct map added;
    bool exists;
};

static ldns_rdf *field_from(ldns_rdf_type type, const char *text)
{
    /* ldns would take a buffer of 64 KiB for each name. */
    return type == LDNS_RDF_TYPE_DNAME ? ldns_dname_new_frm_str(text)
                                       : ldns_rdf_new_frm_str(type, text);
}

/* `fields` are as in a zone file. `owner` NULL is the name asked for. A name that turns out too
 * long costs only its record. */
static void add_record(struct lookup *lookup, ldns_pkt_section section, const char *owner,
                       ldns_rr_type type, const char *fields)
{
    const ldns_rr_descriptor *layout = ldns_rr_descript(type);
    const char *identity = scratch_printf("%s %d %s", owner ? owner : "", type, fields);

    if (ldns_pkt_section_count(lookup->reply, section) >= MAX_RECORDS ||
        map_put(&lookup->added, identity, lookup))
        return;

    ldns_rr *record = ldns_rr_new();
    ldns_rr_set_owner(record,
                      owner ? ldns_dname_new_frm_str(owner) : ldns_rdf_clone(lookup->owner));
    ldns_rr_set_type(record, type);
    ldns_rr_set_ttl(record, TTL);

    bool is_valid = ldns_rr_owner(record) != NULL;
    for (const char *text; is_valid && (text = text_next(&fields, ' '));) {
        ldns_rdf *field =
            field_from(ldns_rr_descriptor_field_type(layout, ldns_rr_rd_count(record)), text);

        is_valid = field && ldns_rr_push_rdf(record, field);
    }
    if (!is_valid || !ldns_pkt_push_rr(lookup->reply, section, record))
        ldns_rr_free(record);
}

static void offer(struct lookup *lookup, ldns_rr_type type, const char *fields)
{
    lookup->exists = true;
    if (lookup->type == type || lookup->type == LDNS_RR_TYPE_ANY)
        add_record(lookup, LDNS_SECTION_ANSWER, NULL, type, fields);
}

static ldns_rr_type type_of(const char *ip)
{
    return cidr_is_v6(ip) ? LDNS_RR_TYPE_AAAA : LDNS_RR_TYPE_A;
}

static const char *in_zone(const struct lookup *lookup, const char *labels)
{
    return scratch_printf("%s.%s", labels, lookup->settings->zone);
}

static const char *soa_fields(const struct lookup *lookup)
{
    return scratch_printf("%s %s 1 7200 1800 86400 %d", in_zone(lookup, "ns.dns"),
                          in_zone(lookup, "hostmaster"), TTL);
}

/* The groups whose targets the Service's own name stands for. */
static const struct dns_group *groups_of(const struct dns_service *service)
{
    return service->is_headless ? service->slices : service->own;
}

static const char *target_name(const struct lookup *lookup, const char *key,
                               const struct dns_service *service, const struct dns_target *target)
{
    return in_zone(lookup, service->is_headless ? scratch_printf("%s.%s.svc", target->hostname, key)
                                                : scratch_printf("%s.svc", key));
}

/* `hostname` NULL takes every target. */
static void offer_addresses(struct lookup *lookup, const struct dns_service *service,
                            const struct dns_group *groups, const char *hostname)
{
    struct dns_target target;

    for (const struct dns_group *group = groups; group; group = group->next)
        for (const char *rest = group->targets; dns_next_target(service, &rest, &target);)
            if (!hostname || text_eq(hostname, target.hostname))
                offer(lookup, type_of(target.ip), target.ip);
}

static void offer_port(struct lookup *lookup, const char *key, const struct dns_service *service,
                       const struct dns_group *group, const char *number)
{
    struct dns_target target;

    for (const char *rest = group->targets; dns_next_target(service, &rest, &target);) {
        SCRATCH;
        const char *name = target_name(lookup, key, service, &target);

        lookup->exists = true;
        if (lookup->type != LDNS_RR_TYPE_SRV || ldns_pkt_ancount(lookup->reply) >= MAX_RECORDS)
            return;
        offer(lookup, LDNS_RR_TYPE_SRV, scratch_printf("0 100 %s %s", number, name));
        add_record(lookup, LDNS_SECTION_ADDITIONAL, name, type_of(target.ip), target.ip);
    }
}

/* `prefix` is "_NAME._PROTOCOL=", or "" for every port. */
static void offer_ports(struct lookup *lookup, const char *key, const struct dns_service *service,
                        const char *prefix)
{
    for (const struct dns_group *group = groups_of(service); group; group = group->next) {
        const char *rest = group->ports;

        for (const char *port; (port = text_next(&rest, ' '));)
            if (text_starts(port, prefix))
                offer_port(lookup, key, service, group, strrchr(port, '=') + 1);
    }
}

static void offer_service(struct lookup *lookup, const char *key, const struct dns_service *service)
{
    if (service->external_name) {
        lookup->exists = true;
        lookup->alias = service->external_name;
        add_record(lookup, LDNS_SECTION_ANSWER, NULL, LDNS_RR_TYPE_CNAME, lookup->alias);
        return;
    }
    offer_addresses(lookup, service, groups_of(service), NULL);
    if (lookup->type == LDNS_RR_TYPE_SRV)
        offer_ports(lookup, key, service, "");
}

/* `labels` are those before "svc", from right to left. */
static void look_in_services(struct lookup *lookup, const char **labels, size_t count)
{
    if (count < 2) {
        lookup->exists = !count || map_get(&lookup->table->namespaces, labels[0]);
        return;
    }

    const char *key = scratch_printf("%s.%s", labels[1], labels[0]);
    const struct dns_service *service = map_get(&lookup->table->services, key);
    if (!service || !service->own) {
        if (count == 2 && text_eq(key, CUSTOMARY_NAME))
            offer(lookup, type_of(lookup->settings->own_ip), lookup->settings->own_ip);
    } else if (count == 2) {
        offer_service(lookup, key, service);
    } else if (service->external_name) {
        return;
    } else if (count == 4 && labels[3][1]) {
        offer_ports(lookup, key, service, scratch_printf("%s.%s=", labels[3], labels[2]));
    } else if (count == 3 && *labels[2] == '_') {
        lookup->exists = strstr(service->own->ports, scratch_printf(".%s=", labels[2])) != NULL;
    } else if (count == 3) {
        offer_addresses(lookup, service, service->slices, labels[2]);
    }
}

static void look_in_pods(struct lookup *lookup, const char **labels, size_t count)
{
    struct address address;

    lookup->exists = count < 2;
    if (count == 2 && (address_from_ip(&address, text_replace(labels[1], "-", "."), 0) ||
                       address_from_ip(&address, text_replace(labels[1], "-", ":"), 0)))
        offer(lookup, type_of(address_ip(&address)), address_ip(&address));
}

static void look_in_zone(struct lookup *lookup, const char *name)
{
    char *rest = scratch_strndup(name, strlen(name) - strlen(lookup->settings->zone));
    const char *labels[MAX_LABELS];
    size_t count = 0;

    if (text_eq(rest, "dns-version.")) {
        offer(lookup, LDNS_RR_TYPE_TXT, SCHEMA_VERSION);
    } else if (text_eq(rest, "ns.dns.")) {
        offer(lookup, type_of(lookup->settings->own_ip), lookup->settings->own_ip);
    } else if (!*rest) {
        offer(lookup, LDNS_RR_TYPE_SOA, soa_fields(lookup));
        offer(lookup, LDNS_RR_TYPE_NS, in_zone(lookup, "ns.dns"));
    }
    for (char *end; (end = strrchr(rest, '.'));) {
        if (count == MAX_LABELS)
            return;
        *end = '\0';
        labels[count++] = strrchr(rest, '.') ? strrchr(rest, '.') + 1 : rest;
    }
    if (count && text_eq(labels[0], "svc"))
        look_in_services(lookup, labels + 1, count - 1);
    else if (count && text_eq(labels[0], "pod"))
        look_in_pods(lookup, labels + 1, count - 1);
}

/* Reverse lookups are rare enough for a search, which saves an index of every address. */
static void look_for_address(struct lookup *lookup, const char *ip)
{
    MAP_EACH (entry, &lookup->table->services) {
        const struct dns_service *service = entry->value;
        struct dns_target target;

        for (const struct dns_group *group = service->own ? groups_of(service) : NULL; group;
             group = group->next)
            for (const char *rest = strstr(group->targets, ip) ? group->targets : "";
                 dns_next_target(service, &rest, &target);)
                if (text_eq(target.ip, ip))
                    offer(lookup, LDNS_RR_TYPE_PTR,
                          target_name(lookup, entry->key, service, &target));
    }
}

bool dns_zone_is_hidden(const struct dns_settings *settings, const char *name)
{
    const char *range = dns_name_to_range(name);

    JS_EACH (zone, settings->hidden_zones)
        if (dns_name_is_within(name, js_str(zone, "")))
            return true;
    return range && cidr_list_contains(settings->hidden_ranges, range);
}

/* Clients that take the first address spread over all of them. */
static void shuffle_from(ldns_rr_list *records, size_t first)
{
    size_t count = ldns_rr_list_rr_count(records) - first;
    uint32_t *numbers = scratch_alloc((count + 1) * sizeof *numbers);

    if (count > 1)
        random_bytes(numbers, count * sizeof *numbers);
    for (; count > 1; count--) {
        size_t last = first + count - 1, other = first + numbers[count - 1] % count;

        ldns_rr_list_set_rr(
            records, ldns_rr_list_set_rr(records, ldns_rr_list_rr(records, last), other), last);
    }
}

/* As CoreDNS does, the targets share a weight of 100. */
static void share_weight(const ldns_rr_list *records, size_t first)
{
    size_t count = ldns_rr_list_rr_count(records) - first;

    for (size_t i = 0; i < count; i++) {
        const ldns_rr *record = ldns_rr_list_rr(records, first + i);

        if (ldns_rr_get_type(record) == LDNS_RR_TYPE_SRV)
            ldns_write_uint16(ldns_rdf_data(ldns_rr_rdf(record, 1)),
                              (uint16_t)(count < 100 ? 100 / count : 1));
    }
}

/* False if `name` is for the outside to answer. */
static bool look_up(struct lookup *lookup, const char *name)
{
    size_t earlier = ldns_pkt_ancount(lookup->reply);
    const char *range = dns_name_to_range(name);
    bool is_own = dns_name_is_within(name, lookup->settings->zone);

    if (is_own)
        look_in_zone(lookup, name);
    else if (range && !strchr(range, '/'))
        look_for_address(lookup, range);
    if (!lookup->exists && !dns_zone_is_hidden(lookup->settings, name))
        return false;
    if (!lookup->exists)
        ldns_pkt_set_rcode(lookup->reply, LDNS_RCODE_NXDOMAIN);
    if (is_own && ldns_pkt_ancount(lookup->reply) == earlier)
        add_record(lookup, LDNS_SECTION_AUTHORITY, lookup->settings->zone, LDNS_RR_TYPE_SOA,
                   soa_fields(lookup));
    ldns_pkt_set_aa(lookup->reply, true);
    share_weight(ldns_pkt_answer(lookup->reply), earlier);
    shuffle_from(ldns_pkt_answer(lookup->reply), earlier);
    return true;
}

static const char *answer_from(struct lookup lookup, unsigned aliases)
{
    const char *name = dns_name_text(lookup.owner);
    bool is_answered = look_up(&lookup, name);

    map_clear(&lookup.added, NULL);
    if (!is_answered)
        return name;
    if (!lookup.alias || lookup.type == LDNS_RR_TYPE_CNAME)
        return NULL;

    ldns_rdf *target = aliases < MAX_ALIASES ? ldns_dname_new_frm_str(lookup.alias) : NULL;
    if (!target) {
        ldns_pkt_set_rcode(lookup.reply, LDNS_RCODE_SERVFAIL);
        return NULL;
    }
    name = answer_from(
        (struct lookup){lookup.table, lookup.settings, lookup.reply, target, lookup.type},
        aliases + 1);
    ldns_rdf_deep_free(target);
    return name;
}

const char *dns_zone_answer(const struct dns_table *table, const struct dns_settings *settings,
                            const ldns_rdf *name, ldns_rr_type type, ldns_pkt *reply)
{
    return answer_from((struct lookup){table, settings, reply, name, type}, 0);
}
