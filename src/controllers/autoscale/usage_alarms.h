/* Lets a tenant sleep while its horizontal autoscalers have nothing to change. Each leaves an
 * alarm: the usage between which its answer stays the same. During sleep, usage is read from the
 * host and compared with those. Vertical autoscalers are given the same readings. */
#pragma once

#include "controllers/controllers.h"

/* It outlasts sleep. */
struct usage_alarms *usage_alarms_new(void);
/* Takes NULL. */
void usage_alarms_free(struct usage_alarms *alarms);

/* `ranges` is a list of {resource, containers, least, most}: usage.h's keys of containers, and
 * limits of their sum in thousandths. The alarm goes off above any `most`, or below every `least`.
 * NULL removes it. False if there is none afterwards, as when the host has lately given no figures.
 * These two take a NULL `alarms`. */
bool usage_alarms_set(struct usage_alarms *alarms, const char *key, const json_t *ranges);
bool usage_alarms_has(const struct usage_alarms *alarms, const char *key);

struct vpa_memories *usage_alarms_vertical(struct usage_alarms *alarms);

/* For the time of a sleep. Of `controllers` it needs `host`, `config` and `tenant_name`. */
void usage_alarms_arm(struct usage_alarms *alarms, struct controllers controllers,
                      void (*wake)(void *arg), void *arg);
/* Also removes every alarm. Not from inside `wake`. */
void usage_alarms_disarm(struct usage_alarms *alarms);
