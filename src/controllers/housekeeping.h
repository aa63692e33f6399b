/* The controllers that keep a cluster in order. Each lives in the file of its name. */
#pragma once

#include "controllers/inventory.h"

void root_ca_start(const struct controllers *controllers);
void service_account_start(const struct controllers *controllers);

/* These deal with every kind. */
void garbage_start(const struct controllers *controllers, struct inventory *inventory);
void namespace_start(const struct controllers *controllers, struct inventory *inventory);
