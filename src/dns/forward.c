#include "dns/forward.h"

#include "dns/counters.h"
#include "dns/exchange.h"
#include "dns/memo.h"
#include "dns/zone.h"

enum {
    MIN_TRIES = 2
};

struct waiter {
    struct waiter *next;
    dns_forward_done *done;
    void *arg;
};

struct question {
    struct dns_forwarder *forwarder;
    const char *key;
    ldns_pkt *query;
    struct dns_exchange *exchange;
    size_t resolver, tries;
    struct waiter *waiters;
};

struct dns_forwarder {
    const struct dns_settings *settings;
    struct dns_memo memo;
    struct map questions;
    size_t waiting;
    size_t preferred; /* the resolver that answered last */
};

static void count(const char *result)
{
    dns_count(DNS_FORWARDED, result);
}

static void conclude(struct question *question, const ldns_pkt *answer)
{
    struct dns_forwarder *forwarder = question->forwarder;

    map_remove(&forwarder->questions, scratch_strdup(question->key));
    for (struct waiter *waiter; (waiter = question->waiters);) {
        SCRATCH;

        question->waiters = waiter->next;
        forwarder->waiting--;
        waiter->done(waiter->arg, answer);
        free(waiter);
    }
    ldns_pkt_free(question->query);
    free(question);
}

/* An outside name can be an alias of one of the host's Services, and the host's DNS follows it. */
static bool reveals_host(const struct dns_settings *settings, const ldns_pkt *answer)
{
    const ldns_rr *record;

    for (size_t i = 0; (record = dns_packet_record(answer, i)); i++) {
        if (dns_zone_is_hidden(settings, dns_name_text(ldns_rr_owner(record))))
            return true;
        for (size_t field = 0; field < ldns_rr_rd_count(record); field++)
            if (ldns_rdf_get_type(ldns_rr_rdf(record, field)) == LDNS_RDF_TYPE_DNAME &&
                dns_zone_is_hidden(settings, dns_name_text(ldns_rr_rdf(record, field))))
                return true;
    }
    return false;
}

static ldns_pkt *new_denial(void)
{
    ldns_pkt *denial = ldns_pkt_new();

    ldns_pkt_set_rcode(denial, LDNS_RCODE_NXDOMAIN);
    return denial;
}

static bool is_final(const ldns_pkt *answer)
{
    return answer && !ldns_pkt_edns_extended_rcode(answer) &&
           (ldns_pkt_get_rcode(answer) == LDNS_RCODE_NOERROR ||
            ldns_pkt_get_rcode(answer) == LDNS_RCODE_NXDOMAIN);
}

static void ask(struct question *question);

static void on_answer(void *arg, ldns_pkt *answer)
{
    struct question *question = arg;
    struct dns_forwarder *forwarder = question->forwarder;
    size_t resolvers = forwarder->settings->resolver_count;

    if (is_final(answer)) {
        AUTO_PACKET ldns_pkt *denial =
            reveals_host(forwarder->settings, answer) ? new_denial() : NULL;

        count(denial ? "hidden" : "answered");
        forwarder->preferred = question->resolver;
        dns_memo_put(&forwarder->memo, question->key, denial ? denial : answer, clock_monotonic());
        conclude(question, denial ? denial : answer);
    } else if (question->tries < resolvers || question->tries < MIN_TRIES) {
        question->resolver = (question->resolver + 1) % resolvers;
        ask(question);
    } else {
        count("failed");
        conclude(question, NULL);
    }
}

static void ask(struct question *question)
{
    question->tries++;
    question->exchange =
        dns_exchange_start(&question->forwarder->settings->resolvers[question->resolver],
                           question->query, on_answer, question);
}

static struct question *start_question(struct dns_forwarder *forwarder, const char *key,
                                       const char *name, ldns_rr_type type, bool wants_dnssec)
{
    ldns_rdf *owner = forwarder->questions.count < DNS_MAX_IN_FLIGHT
                          ? ldns_dname_new_frm_str(scratch_printf("%s.", name))
                          : NULL;
    ldns_pkt *query = owner ? ldns_pkt_query_new(owner, type, LDNS_RR_CLASS_IN, LDNS_RD) : NULL;

    if (!query)
        return NULL;
    ldns_pkt_set_edns_udp_size(query, DNS_EDNS_SIZE);
    ldns_pkt_set_edns_do(query, wants_dnssec);

    struct map_entry *slot = map_entry(&forwarder->questions, key);
    struct question *question = slot->value =
        NEW_WITH(struct question, forwarder, slot->key, query, .resolver = forwarder->preferred);
    ask(question);
    return question;
}

void dns_forward(struct dns_forwarder *forwarder, const char *name, ldns_rr_type type,
                 bool wants_dnssec, dns_forward_done *done, void *arg)
{
    const char *key = scratch_printf("%d %d %s", type, wants_dnssec, name);
    bool has_outside = forwarder->settings->resolver_count > 0;
    AUTO_PACKET ldns_pkt *known =
        has_outside ? dns_memo_get(&forwarder->memo, key, clock_monotonic()) : new_denial();

    if (known) {
        count(has_outside ? "cached" : "nowhere");
        done(arg, known);
        return;
    }

    struct question *question = map_get(&forwarder->questions, key);
    if (forwarder->waiting >= DNS_MAX_WAITING ||
        (!question && !(question = start_question(forwarder, key, name, type, wants_dnssec)))) {
        count("overloaded");
        done(arg, NULL);
        return;
    }

    question->waiters = NEW_WITH(struct waiter, question->waiters, done, arg);
    forwarder->waiting++;
}

struct dns_forwarder *dns_forwarder_new(const struct dns_settings *settings)
{
    struct dns_forwarder *forwarder = NEW(struct dns_forwarder);

    forwarder->settings = settings;
    return forwarder;
}

void dns_forwarder_free(struct dns_forwarder *forwarder)
{
    MAP_EACH (entry, &forwarder->questions) {
        dns_exchange_cancel(((struct question *)entry->value)->exchange);
        conclude(entry->value, NULL);
    }
    map_clear(&forwarder->questions, NULL);
    dns_memo_clear(&forwarder->memo);
    free(forwarder);
}
