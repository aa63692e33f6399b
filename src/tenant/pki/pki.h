/* Keys and certificates in one folder, all EC P-256. These calls touch the disk: keep them off the
 * loop. An authority NAME is NAME.crt and NAME.key. A leaf is NAME.pem, certificate and key in one
 * file, so that no reader sees a pair that does not match. */
#pragma once

#include "base/clock.h"
#include "base/err.h"

#define PKI_LEAF_LIFETIME (HOUR * 24 * 365)
#define PKI_RENEW_BEFORE (HOUR * 24 * 90)

/* After an authority's name: the file that links it to those that it replaced. Its leaves carry
 * that, so whoever still trusts only an earlier one accepts them. */
#define PKI_CHAIN "-chain.crt"

struct pki_leaf {
    const char *name;      /* of its file */
    const char *authority; /* the name of the one that signs it */
    const char *common_name;
    const char *group; /* or NULL */
    /* Space-separated DNS names and IP addresses make it a server's; NULL makes it a client's. */
    const char *hosts;
    int64_t lifetime; /* 0 is PKI_LEAF_LIFETIME */
};

/* PEM, in scratch memory. */
struct pki_pair {
    const char *cert, *key;
};

/* Both keep what exists, and refuse to replace what is damaged. */
bool pki_ensure_key(const char *folder, const char *name, struct err *err);
bool pki_ensure_authority(const char *folder, const char *name, int64_t now, struct err *err);

/* A new authority in place of `old`, whose `*chain` becomes the new one's. It touches no file. */
bool pki_succeed(struct pki_pair old, const char *name, int64_t now, struct pki_pair *fresh,
                 const char **chain, struct err *err);
/* Whether that authority was made by a release that handed out certificates in system:masters. */
bool pki_is_from_first_release(const char *cert_pem);
/* PEM, in scratch memory. The first is NULL on a failure. */
const char *pki_new_key(struct err *err);
const char *pki_public_key(const char *key_pem);

/* Keeps the leaf on disk, unless it is unusable, near its end, or not what `leaf` describes.
 * `pair` may be NULL. */
bool pki_ensure_leaf(const char *folder, const struct pki_leaf *leaf, int64_t now,
                     struct pki_pair *pair, struct err *err);
/* When the leaf on disk is to be renewed; 0 if it is unusable. */
int64_t pki_due(const char *folder, const char *name);
/* A new leaf of `authority`, in place of the one that `leaf` names. This one touches no file. */
bool pki_issue(struct pki_pair authority, const struct pki_leaf *leaf, int64_t now,
               struct pki_pair *pair, struct err *err);
