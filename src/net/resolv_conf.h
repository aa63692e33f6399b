#pragma once

#include "base/json.h"

/* The words after `keyword`, from each line of a resolv.conf that begins with it. */
json_t *resolv_conf_values(const char *resolv_conf, const char *keyword);
