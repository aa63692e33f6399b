/* The controllers that keep a cluster in order. Each lives in the file of its name. */
#pragma once

#include "controllers/controllers.h"

void root_ca_start(const struct controllers *controllers);
void service_account_start(const struct controllers *controllers);
