#include "dns/answer.h"

#include "dns/counters.h"
#include "dns/zone.h"

enum {
    EXTENDED_BAD_VERSION = 1,
    MAX_ADDITIONAL = 2, /* EDNS and a signature */
    RECURSION_DESIRED_AND_OPCODE = 0x79,
    IS_ANSWER = 0x80,
};

struct pending {
    ldns_pkt *reply;
    size_t limit;
    void (*done)(void *arg, struct span answer);
    void *arg;
};

static void count(ldns_pkt_rcode code)
{
    const ldns_lookup_table *known = ldns_lookup_by_id(ldns_rcodes, (int)code);

    dns_count(DNS_ANSWERS, known ? known->name : "other");
}

/* A bare header, for a query that cannot be repeated back. */
static struct span complaint(struct span query, ldns_pkt_rcode code)
{
    char *header = scratch_alloc(DNS_HEADER_SIZE);

    header[0] = query.start[0];
    header[1] = query.start[1];
    header[2] = (char)(IS_ANSWER | (query.start[2] & RECURSION_DESIRED_AND_OPCODE));
    header[3] = (char)code;
    count(code);
    return (struct span){header, DNS_HEADER_SIZE};
}

static void finish(struct pending pending)
{
    struct span bytes = dns_packet_fit(pending.reply, pending.limit);

    count(ldns_pkt_get_rcode(pending.reply));
    ldns_pkt_free(pending.reply);
    pending.done(pending.arg, bytes);
}

static void copy_section(ldns_pkt *reply, ldns_pkt_section section, const ldns_rr_list *records)
{
    for (size_t i = 0; i < ldns_rr_list_rr_count(records); i++)
        ldns_pkt_push_rr(reply, section, ldns_rr_clone(ldns_rr_list_rr(records, i)));
}

static void on_forwarded(void *arg, const ldns_pkt *answer)
{
    struct pending pending = *(struct pending *)arg;

    free(arg);
    ldns_pkt_set_rcode(pending.reply, answer ? ldns_pkt_get_rcode(answer) : LDNS_RCODE_SERVFAIL);
    if (answer) {
        copy_section(pending.reply, LDNS_SECTION_ANSWER, ldns_pkt_answer(answer));
        copy_section(pending.reply, LDNS_SECTION_AUTHORITY, ldns_pkt_authority(answer));
        copy_section(pending.reply, LDNS_SECTION_ADDITIONAL, ldns_pkt_additional(answer));
    }
    finish(pending);
}

static ldns_pkt *new_reply(const ldns_pkt *query, bool has_edns)
{
    ldns_pkt *reply = ldns_pkt_new();

    ldns_pkt_set_id(reply, ldns_pkt_id(query));
    ldns_pkt_set_qr(reply, true);
    ldns_pkt_set_rd(reply, ldns_pkt_rd(query));
    ldns_pkt_set_cd(reply, ldns_pkt_cd(query));
    ldns_pkt_set_ra(reply, true);
    copy_section(reply, LDNS_SECTION_QUESTION, ldns_pkt_question(query));
    if (has_edns) {
        ldns_pkt_set_edns_udp_size(reply, DNS_EDNS_SIZE);
        ldns_pkt_set_edns_do(reply, ldns_pkt_edns_do(query));
    }
    return reply;
}

static size_t datagram_limit(const ldns_pkt *query)
{
    size_t offered = ldns_pkt_edns_udp_size(query);

    return offered < DNS_PLAIN_UDP_SIZE ? DNS_PLAIN_UDP_SIZE
           : offered > DNS_EDNS_SIZE    ? DNS_EDNS_SIZE
                                        : offered;
}

static void answer_query(const struct dns_sources *sources, const ldns_pkt *query,
                         struct pending pending)
{
    const ldns_rr *question = dns_packet_question(query);
    ldns_rr_type type = ldns_rr_get_type(question);
    const char *outside = NULL;

    if (ldns_pkt_edns_version(query))
        ldns_pkt_set_edns_extended_rcode(pending.reply, EXTENDED_BAD_VERSION);
    else if (ldns_rr_get_class(question) != LDNS_RR_CLASS_IN || type == LDNS_RR_TYPE_AXFR ||
             type == LDNS_RR_TYPE_IXFR)
        ldns_pkt_set_rcode(pending.reply, LDNS_RCODE_REFUSED);
    else
        outside = dns_zone_answer(sources->table, sources->settings, ldns_rr_owner(question), type,
                                  pending.reply);
    if (!outside) {
        finish(pending);
        return;
    }

    struct pending *kept = NEW(struct pending);
    *kept = pending;
    dns_forward(sources->forwarder, outside, type, ldns_pkt_edns_do(query), on_forwarded, kept);
}

/* Checked before parsing, so that no message can make the parser work hard. */
static bool has_the_shape_of_a_query(struct span bytes)
{
    const uint8_t *header = (const uint8_t *)bytes.start;

    return bytes.len <= DNS_MAX_QUERY && LDNS_QDCOUNT(header) == 1 && !LDNS_ANCOUNT(header) &&
           LDNS_NSCOUNT(header) <= 1 && LDNS_ARCOUNT(header) <= MAX_ADDITIONAL;
}

void dns_answer(const struct dns_sources *sources, struct span bytes, bool over_tcp,
                void (*done)(void *arg, struct span answer), void *arg)
{
    const uint8_t *header = (const uint8_t *)bytes.start;

    /* Answering an answer could start an endless exchange. */
    if (bytes.len < DNS_HEADER_SIZE || LDNS_QR_WIRE(header)) {
        done(arg, (struct span){"", 0});
        return;
    }

    AUTO_PACKET ldns_pkt *query = has_the_shape_of_a_query(bytes) ? dns_packet_parse(bytes) : NULL;
    if (LDNS_OPCODE_WIRE(header) != LDNS_PACKET_QUERY)
        done(arg, complaint(bytes, LDNS_RCODE_NOTIMPL));
    else if (!query || !dns_packet_question(query))
        done(arg, complaint(bytes, LDNS_RCODE_FORMERR));
    else
        answer_query(sources, query,
                     (struct pending){new_reply(query, ldns_pkt_edns(query)),
                                      over_tcp ? DNS_MAX_SIZE : datagram_limit(query), done, arg});
}
