/* Whether a pod may run on a node. Nothing here reads anything but its arguments. */
#pragma once

#include "base/json.h"

struct room {
    const json_t *node; /* NULL if it could not be read yet */
    const json_t *allocatable;
    const json_t *active;    /* the pods that hold a share of it */
    const json_t *runtime;   /* its traits */
    const json_t *pressures; /* the names of the pressure conditions that hold */
    bool has_apparmor;
    bool is_shutting_down;
};

/* NULL, or {reason, message}. */
json_t *fit_objection(const struct room *room, const json_t *pod);
/* Likewise for new resources of one of the active pods: Infeasible or Deferred. */
json_t *fit_resize_objection(const struct room *room, const json_t *pod);
/* The active pods whose end would make room for a critical pod; none if no choice of them would. */
json_t *fit_victims(const struct room *room, const json_t *pod);
