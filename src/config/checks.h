/* The `check` functions that the configuration and the settings share. */
#pragma once

#include "base/json.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

const char *check_dns_name(const json_t *value);
const char *check_key(const json_t *value);      /* NAMESPACE/NAME */
const char *check_host_key(const json_t *value); /* that, or NAME */
const char *check_port(const json_t *value);
const char *check_certificate_name(const json_t *value);
const char *check_server_url(const json_t *value);
const char *check_router_domain(const json_t *value);
const char *check_bucket_url(const json_t *value);
const char *check_age_recipient(const json_t *value);
const char *check_schedule(const json_t *value);
