#include "dns/packet.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

void dns_packet_release(ldns_pkt **packet)
{
    ldns_pkt_free(*packet);
}

ldns_pkt *dns_packet_parse(struct span bytes)
{
    ldns_pkt *packet = NULL;

    return ldns_wire2pkt(&packet, (const uint8_t *)bytes.start, bytes.len) == LDNS_STATUS_OK
               ? packet
               : NULL;
}

struct span dns_packet_bytes(const ldns_pkt *packet)
{
    ldns_buffer *buffer = ldns_buffer_new(DNS_PLAIN_UDP_SIZE);
    struct span bytes = {"", 0};

    if (buffer && ldns_pkt2buffer_wire(buffer, packet) == LDNS_STATUS_OK) {
        bytes.len = ldns_buffer_position(buffer);
        bytes.start = scratch_strndup((const char *)ldns_buffer_begin(buffer), bytes.len);
    }
    ldns_buffer_free(buffer);
    return bytes;
}

static void cut_section(ldns_pkt *packet, ldns_pkt_section section, ldns_rr_list *list, size_t kept)
{
    while (ldns_rr_list_rr_count(list) > kept)
        ldns_rr_free(ldns_rr_list_pop_rr(list));
    ldns_pkt_set_section_count(packet, section, (uint16_t)kept);
}

struct span dns_packet_fit(ldns_pkt *packet, size_t limit)
{
    struct span bytes = dns_packet_bytes(packet);

    if (bytes.len > limit) {
        ldns_pkt_set_tc(packet, !ldns_pkt_ancount(packet));
        cut_section(packet, LDNS_SECTION_ADDITIONAL, ldns_pkt_additional(packet), 0);
        cut_section(packet, LDNS_SECTION_AUTHORITY, ldns_pkt_authority(packet), 0);
        bytes = dns_packet_bytes(packet);
    }
    while (bytes.len > limit && ldns_pkt_ancount(packet)) {
        ldns_pkt_set_tc(packet, true);
        cut_section(packet, LDNS_SECTION_ANSWER, ldns_pkt_answer(packet),
                    ldns_pkt_ancount(packet) * limit / bytes.len);
        bytes = dns_packet_bytes(packet);
    }
    return bytes;
}

const ldns_rr *dns_packet_question(const ldns_pkt *packet)
{
    const ldns_rr_list *questions = ldns_pkt_question(packet);

    return ldns_rr_list_rr_count(questions) == 1 ? ldns_rr_list_rr(questions, 0) : NULL;
}

ldns_rr *dns_packet_record(const ldns_pkt *packet, size_t index)
{
    const ldns_rr_list *lists[] = {ldns_pkt_answer(packet), ldns_pkt_authority(packet),
                                   ldns_pkt_additional(packet)};

    for (size_t i = 0; i < COUNT(lists); i++) {
        if (index < ldns_rr_list_rr_count(lists[i]))
            return ldns_rr_list_rr(lists[i], index);
        index -= ldns_rr_list_rr_count(lists[i]);
    }
    return NULL;
}

const char *dns_name_text(const ldns_rdf *name)
{
    ldns_buffer *buffer = ldns_buffer_new(LDNS_MAX_DOMAINLEN);
    size_t len = buffer && ldns_rdf2buffer_str_dname(buffer, name) == LDNS_STATUS_OK
                     ? ldns_buffer_position(buffer)
                     : 0;
    char *text = scratch_strndup(len ? (const char *)ldns_buffer_begin(buffer) : "", len - !!len);

    ldns_buffer_free(buffer);
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

bool dns_name_is_within(const char *name, const char *zone)
{
    return text_eq(name, zone) ||
           (text_ends(name, zone) && name[strlen(name) - strlen(zone) - 1] == '.');
}

/* A label holds `label_bits` of the address, and the last label the first of them. */
static const char *reverse_range(const char *labels, int family, size_t label_bits)
{
    size_t width = family == AF_INET ? 32 : 128, bits = 0;
    uint8_t bytes[16] = {0};
    char *rest = scratch_strdup(labels), *text = scratch_alloc(INET6_ADDRSTRLEN);

    for (char *end = strrchr(rest, '.'); end; end = strrchr(rest, '.'), bits += label_bits) {
        *end = '\0';

        const char *label = strrchr(rest, '.') ? strrchr(rest, '.') + 1 : rest;
        char *stop;
        unsigned long value = strtoul(label, &stop, family == AF_INET ? 10 : 16);
        if (!isxdigit((unsigned char)*label) || *stop || value >> label_bits || bits == width)
            return NULL;
        bytes[bits / 8] |= (uint8_t)(value << (8 - label_bits - bits % 8));
    }
    inet_ntop(family, bytes, text, INET6_ADDRSTRLEN);
    return bits == width ? text : scratch_printf("%s/%zu", text, bits);
}

const char *dns_name_to_range(const char *name)
{
    bool is_v6 = dns_name_is_within(name, "ip6.arpa");

    if (!is_v6 && !dns_name_is_within(name, "in-addr.arpa"))
        return NULL;
    return reverse_range(
        scratch_strndup(name, strlen(name) - strlen(is_v6 ? "ip6.arpa" : "in-addr.arpa")),
        is_v6 ? AF_INET6 : AF_INET, is_v6 ? 4 : 8);
}
