/* The controllers of work that ends, of disruption and of autoscaling. */
#pragma once

#include "controllers/controllers.h"

struct usage;

void cronjob_start(const struct controllers *controllers);
void disruption_start(const struct controllers *controllers);
void disruption_target_start(const struct controllers *controllers);
void hpa_start(const struct controllers *controllers, struct usage *usage);
void job_start(const struct controllers *controllers);
void job_orphans_start(const struct controllers *controllers);
void job_ttl_start(const struct controllers *controllers);
/* Does nothing unless the configuration switches it on. */
void vpa_start(const struct controllers *controllers, struct usage *usage);
