/* Shared by the files of this folder, each of which knows some kinds. */
#pragma once

#include "inspect/why/why.h"

struct inquiry {
    const struct why_source *source;
    json_t *causes, *notes;
    int64_t count;    /* of the objects that the one in hand stands for */
    const char *copy; /* of the one in hand, on the host; or NULL */
    unsigned depth;
};

struct verdict {
    bool ready;
    const char *summary; /* goes on from "NAME is" */
};

/* inquiry.c */
struct verdict inquire(struct inquiry *inquiry, const json_t *object);
/* "pod/web". */
const char *inquiry_name(const json_t *object);
void inquiry_cause(struct inquiry *inquiry, const json_t *object, const char *reason,
                   const char *message, const char *remedy);
void inquiry_note(struct inquiry *inquiry, const json_t *object, const char *reason,
                  const char *message, const char *remedy);
json_t *inquiry_list(const struct inquiry *inquiry, struct why_query query);
/* The Warning Events about it, the latest first. */
json_t *inquiry_warnings(const struct inquiry *inquiry, const json_t *object);
/* The first whose reason is among `reasons` (NULL: any that is no mere note). */
const json_t *inquiry_warning(const json_t *warnings, const char *reasons);
/* Makes a cause of an Event or a condition, or of NULL none. */
bool inquiry_blame(struct inquiry *inquiry, const json_t *object, const json_t *report);
void inquiry_blame_finalizers(struct inquiry *inquiry, const json_t *object);
/* Blames the lack of an object that `user` names, if it is known to be missing. */
bool inquiry_is_missing(struct inquiry *inquiry, const json_t *user,
                        const struct resource *resource, const char *name);

/* remedies.c */
const char *remedy_for(const char *reason, const char *message);

/* near.c */
/* "; did you mean a or b?" for the nearest of a list of strings, or "". */
const char *near_suggestion(const char *word, const json_t *candidates);

/* pod.c, containers.c and fields.c */
struct verdict inquire_pod(struct inquiry *inquiry, const json_t *pod);
void inquire_containers(struct inquiry *inquiry, const json_t *pod, const json_t *copy,
                        const json_t *warnings);
void inquire_fields(struct inquiry *inquiry, const json_t *pod, const json_t *copy);

/* workloads.c */
bool inquiry_has_its_replicas(const json_t *workload);
struct verdict inquire_replicas(struct inquiry *inquiry, const json_t *workload);
struct verdict inquire_job(struct inquiry *inquiry, const json_t *job);
struct verdict inquire_cron_job(struct inquiry *inquiry, const json_t *cron_job);
struct verdict inquire_service(struct inquiry *inquiry, const json_t *service);
/* The objects of a kind that it controls. */
json_t *inquiry_children(const struct inquiry *inquiry, const json_t *owner,
                         const struct resource *resource);
