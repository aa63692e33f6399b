/* The values that change their form on the way. keys.c says which key takes which. */
#pragma once

#include "convert/conversion.h"

/* For any key. */
void translate_copy(const struct conversion *it);
/* For one that another key's rule reads. */
void translate_nothing(const struct conversion *it);
/* True or false, also as text. "auto" asks for nothing. */
void translate_switch(const struct conversion *it);
/* A list, of which each item is judged alone. */
void translate_items(const struct conversion *it);
/* A list of {name}. */
void translate_names(const struct conversion *it);
/* Text, or {registry, repository, tag}. */
void translate_image(const struct conversion *it);
/* A mapping of NAMESPACE/NAME on the host to that in the tenant. */
void translate_mappings(const struct conversion *it);
/* A list of {from, to}. */
void translate_pairs(const struct conversion *it);

/* Each for the key of its name. */
void translate_version(const struct conversion *it);
void translate_args(const struct conversion *it);
void translate_etcd_endpoint(const struct conversion *it);
void translate_replicas(const struct conversion *it);
void translate_parent_refs(const struct conversion *it);
void translate_secret(const struct conversion *it);
void translate_additional_secrets(const struct conversion *it);
void translate_quota(const struct conversion *it);
void translate_pod_security(const struct conversion *it);
void translate_schedule(const struct conversion *it);
void translate_period(const struct conversion *it);
void translate_credential(const struct conversion *it);
void translate_log_encoding(const struct conversion *it);

/* These put a setting that the keys below need, and return whether they could. */
bool open_tls_route(const struct conversion *it);
bool open_snapshots(const struct conversion *it);
