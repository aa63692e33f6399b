/* Making X.509 certificates, in memory. Text is PEM, in scratch memory. */
#pragma once

#include "base/json.h"

#include <openssl/x509v3.h>

struct identity {
    X509 *cert;
    EVP_PKEY *key;
};

#define AUTO_IDENTITY __attribute__((cleanup(identity_free)))
void identity_free(struct identity *identity);
/* A part that is NULL or malformed stays NULL. */
struct identity identity_parse(const char *cert_pem, const char *key_pem);

/* Makes `own->cert`, for `own->key`, with no names yet. */
bool certificate_begin(struct identity *own, int64_t not_before, int64_t not_after);
/* `value` as in OpenSSL's configuration files: never a user's text. */
bool certificate_extend(X509 *cert, X509 *issuer, int nid, const char *value);
bool certificate_sign(X509 *cert, const struct identity *authority);
const char *certificate_pem(const X509 *cert);
const char *certificate_key_pem(const EVP_PKEY *key);
/* Its subject's values of one kind, such as NID_commonName, as a list. */
json_t *certificate_subject(const X509 *cert, int nid);
/* "sha256:HEX" of its public key, as kubeadm writes it. */
const char *certificate_key_hash(const X509 *cert);

struct certificate_request {
    const char *common_name, *group; /* the last of each, or "" */
    int group_count;
    bool has_hosts;       /* DNS names or addresses */
    json_t *hosts;        /* those as text; "" for one that is not plain text */
    bool has_other_names; /* e-mail addresses or URIs */
};

/* `hosts` is a list of DNS names and addresses, or NULL. NULL on a failure. */
const char *certificate_request_pem(EVP_PKEY *key, const char *common_name, const char *group,
                                    const json_t *hosts);
/* False if it is malformed or not signed by its own key. */
bool certificate_read_request(const char *pem, struct certificate_request *request);

struct certificate_terms {
    const char *ca_pem, *ca_key_pem;
    const json_t *usages; /* as Kubernetes names them */
    int64_t not_before, not_after;
};

/* A leaf with the request's key, subject and alternative names, and nothing else of it; or NULL. */
const char *certificate_issue(const char *request_pem, const struct certificate_terms *terms,
                              struct err *err);
