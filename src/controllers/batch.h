/* The controllers of work that ends, of disruption and of autoscaling. */
#pragma once

#include "controllers/controllers.h"

void cronjob_start(const struct controllers *controllers);
void job_start(const struct controllers *controllers);
void job_orphans_start(const struct controllers *controllers);
void job_ttl_start(const struct controllers *controllers);
