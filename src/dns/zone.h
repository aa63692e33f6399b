/* The records of the Kubernetes DNS specification, from the table. */
#pragma once

#include "dns/packet.h"
#include "dns/settings.h"
#include "dns/table.h"

/* Adds to `reply` what the tenant has for `name`, following aliases. Returns NULL if that is the
 * whole answer, or else the outside name whose records are still needed. */
const char *dns_zone_answer(const struct dns_table *table, const struct dns_settings *settings,
                            const ldns_rdf *name, ldns_rr_type type, ldns_pkt *reply);

/* Whether `name` is one that the outside must neither be asked about nor heard on. */
bool dns_zone_is_hidden(const struct dns_settings *settings, const char *name);
