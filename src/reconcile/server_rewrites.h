/* What servers' replies have taught, kept in a file so that a restart repeats no request:
 * the fields that a server drops from every object, and marks on single objects. */
#pragma once

#include "kube/cluster.h"

struct server_rewrites;

/* A NULL `path` keeps them in memory only. A file that cannot be read is logged and started anew.
 */
struct server_rewrites *server_rewrites_new(const char *path);
/* Saves them first. */
void server_rewrites_free(struct server_rewrites *rewrites);

/* `field` is such as "pods status.observedGeneration". Each is logged when first learned. */
void server_rewrites_add_dropped(struct server_rewrites *rewrites, const struct cluster *cluster,
                                 const char *field);
bool server_rewrites_is_dropped(struct server_rewrites *rewrites, const struct cluster *cluster,
                                const char *field);

/* A mark is the hash of a fact about the object with this UID, such as "the server turns this value
 * into that one" or "this warning has been shown". */
void server_rewrites_add_mark(struct server_rewrites *rewrites, const struct cluster *cluster,
                              const char *uid, uint64_t mark);
bool server_rewrites_has_mark(struct server_rewrites *rewrites, const struct cluster *cluster,
                              const char *uid, uint64_t mark);
bool server_rewrites_has_marks(struct server_rewrites *rewrites, const struct cluster *cluster,
                               const char *uid);
void server_rewrites_forget_object(struct server_rewrites *rewrites, const struct cluster *cluster,
                                   const char *uid);
