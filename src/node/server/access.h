/* Who may use the node's port. The API server is asked who holds a token, and what a user may do
 * to this Node; its answers are remembered for a short while. Nobody is anonymous. */
#pragma once

#include "node/node.h"

struct access;
struct access_check;

struct access_question {
    const json_t *user; /* {username, groups} from a client certificate, or NULL */
    const char *token;  /* or NULL */
    /* These two are static strings. */
    const char *verb;
    const char *subresources; /* separated by spaces; permission for one of them is enough */
    /* Once, later and in a scratch scope. `status` is 200, or else that of the refusal. */
    void (*on_verdict)(void *arg, int status, const char *refusal);
    void *arg;
};

struct access *access_new(struct node *node);
/* Once no check is under way. */
void access_free(struct access *access);

struct access_check *access_check(struct access *access, const struct access_question *question);
/* No verdict follows. NULL is fine. */
void access_cancel(struct access_check *check);
