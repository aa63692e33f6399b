/* Chooses one leader among processes, through a Lease.
 *
 * No wall clock is compared. A leader counts its ten seconds from before it sent its last accepted
 * renewal; the others count fifteen from after they first saw it. So one that is cut off or frozen
 * has stopped leading five seconds before another can start. */
#pragma once

#include "kube/client.h"

struct election;

struct election_options {
    /* Borrowed. Best one that carries nothing else, so that no queue delays a renewal. */
    struct kube_client *client;
    const char *namespace, *name; /* of the Lease */
    const char *identity;         /* of this process alone, as from `election_identity` */
    /* In a scratch scope. One that stops leading stands again. */
    void (*on_change)(void *arg, bool leading);
    void *arg;
};

/* The machine's name and a random suffix, in scratch memory. */
const char *election_identity(void);

struct election *election_new(const struct election_options *options);
/* No callback follows. NULL is fine. */
void election_free(struct election *election);

/* By the clock, so it can turn false before `on_change` is called. It suits executor_set_guard. */
bool election_is_leader(const void *election);
/* Who held the Lease when it was last read, or "". */
const char *election_holder(const struct election *election);
/* Sets the metric that says whether this process leads. */
void election_show_leader(bool leads);

/* Stops standing, and frees the Lease if this process holds it, so that nobody has to wait it out.
 * Stop writing first. `on_change` is not called; `done` is, within seconds, and may free it. */
void election_resign(struct election *election, void (*done)(void *arg));
