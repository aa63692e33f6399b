/* Takes a tenant off the host, in steps that any later plan can carry on from. */
#pragma once

#include "manager/caches.h"

struct delete_request {
    const char *name, *namespace;
    const json_t *objects; /* those of `objects_make` that exist, wherever they are */
    bool retains;          /* the claims, and so the namespace, stay */
    const json_t *subject;
    int64_t since;
    /* Plans on once nothing is left to remove. May be NULL. */
    void (*done)(struct plan *plan, const struct caches *caches,
                 const struct delete_request *request);
};

/* Whether the tenant in that namespace was made to be retained. */
bool delete_is_retained(const struct caches *caches, const char *namespace);
/* Whether it is one of `objects_make` that a retained tenant leaves behind. */
bool delete_holds_state(const json_t *object);
/* A namespace that was made for the tenant goes too, unless it holds others' objects. */
void delete_plan(struct plan *plan, const struct caches *caches,
                 const struct delete_request *request);
/* Deletes one of `objects_kinds`, unless that is under way. */
void delete_plan_one(struct plan *plan, const struct caches *caches, const json_t *object,
                     const json_t *subject);
