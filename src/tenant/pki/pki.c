#include "tenant/pki/pki.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "net/address.h"
#include "net/certificate.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <unistd.h>

#define AUTHORITY_LIFETIME (HOUR * 24 * 365 * 30)
/* Other machines' clocks may be behind. */
#define BACKDATE HOUR
#define MAX_FILE_SIZE (1 << 20)
/* How many rotations a client may lag behind. */
#define MAX_CHAIN 8

static bool openssl_failed(struct err *err, const char *name)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    return err_set(err, ERR_FAILED, "make certificate %s: %s", name, reason ? reason : "bad names");
}

static const char *path_of(const char *folder, const char *name, const char *extension)
{
    return scratch_printf("%s/%s.%s", folder, name, extension);
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) && errno == ENOENT;
}

static bool save(const char *path, const char *text, struct err *err)
{
    return file_replace(path, text, strlen(text), 0600, err);
}

static bool damaged(const char *path, struct err *err)
{
    return err_set(err, ERR_INVALID, "%s is missing or damaged; restore it from a backup", path);
}

/* A part that is missing or damaged is NULL. Either path may be NULL. */
static struct identity read_identity(const char *cert_path, const char *key_path)
{
    AUTO_BUF struct buf cert = {0}, key = {0};

    if (cert_path)
        file_read(cert_path, MAX_FILE_SIZE, &cert, &(struct err){0});
    if (key_path)
        file_read(key_path, MAX_FILE_SIZE, &key, &(struct err){0});
    return identity_parse(cert.data, key.data);
}

/* As a plain UTF8String, since OpenSSL would refuse a name of more than 64 letters. */
static bool add_to_name(X509_NAME *name, const char *field, const char *value)
{
    return !value || X509_NAME_add_entry_by_txt(name, field, V_ASN1_UTF8STRING,
                                                (const unsigned char *)value, -1, -1, 0);
}

static bool add_hosts(X509 *cert, const char *hosts)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names != NULL;

    for (const char *host; ok && (host = text_next(&hosts, ' '));) {
        struct address address;
        int type = address_from_ip(&address, host, 0) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, host, 0);

        ok = name && sk_GENERAL_NAME_push(names, name);
    }
    ok = ok && X509_add1_ext_i2d(cert, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(names);
    return ok;
}

/* Everything that authorities and leaves have in common. */
static bool begin_cert(struct identity *own, const struct pki_leaf *leaf, int64_t now,
                       int64_t lifetime)
{
    return certificate_begin(own, now - BACKDATE, now + lifetime) &&
           add_to_name(X509_get_subject_name(own->cert), "O", leaf->group) &&
           add_to_name(X509_get_subject_name(own->cert), "CN", leaf->common_name) &&
           certificate_extend(own->cert, own->cert, NID_subject_key_identifier, "hash");
}

/* No two have one name, so that a chain has one reading. */
static bool make_authority(struct identity *own, const char *name, int64_t now)
{
    const struct pki_leaf subject = {
        .common_name = scratch_printf("sublet-%s@%08x", name, (unsigned)random_below(UINT32_MAX))};

    return begin_cert(own, &subject, now, AUTHORITY_LIFETIME) &&
           certificate_extend(own->cert, own->cert, NID_basic_constraints, "critical,CA:TRUE") &&
           certificate_extend(own->cert, own->cert, NID_key_usage,
                              "critical,digitalSignature,keyCertSign,cRLSign") &&
           certificate_sign(own->cert, own);
}

static bool make_leaf(struct identity *own, const struct pki_leaf *leaf,
                      const struct identity *authority, int64_t now)
{
    X509 *issuer = authority->cert;

    own->key = EVP_EC_gen("P-256");
    return begin_cert(own, leaf, now, leaf->lifetime ? leaf->lifetime : PKI_LEAF_LIFETIME) &&
           certificate_extend(own->cert, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
           certificate_extend(own->cert, issuer, NID_key_usage, "critical,digitalSignature") &&
           certificate_extend(own->cert, issuer, NID_ext_key_usage,
                              leaf->hosts ? "serverAuth" : "clientAuth") &&
           certificate_extend(own->cert, issuer, NID_authority_key_identifier, "keyid") &&
           (!leaf->hosts || add_hosts(own->cert, leaf->hosts)) &&
           certificate_sign(own->cert, authority);
}

static bool load_authority(struct identity *own, const char *folder, const char *name,
                           struct err *err)
{
    const char *cert_path = path_of(folder, name, "crt"), *key_path = path_of(folder, name, "key");

    *own = read_identity(cert_path, key_path);
    if (!own->cert)
        return damaged(cert_path, err);
    return (own->key && X509_check_private_key(own->cert, own->key)) || damaged(key_path, err);
}

const char *pki_new_key(struct err *err)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};

    return own.key ? certificate_key_pem(own.key) : err_null(err, ERR_FAILED, "cannot make a key");
}

const char *pki_public_key(const char *key_pem)
{
    AUTO_IDENTITY struct identity own = identity_parse(NULL, key_pem);
    BIO *memory = BIO_new(BIO_s_mem());
    char *bytes = NULL;

    PEM_write_bio_PUBKEY(memory, own.key);

    long len = BIO_get_mem_data(memory, &bytes);
    const char *text = len > 0 ? scratch_strndup(bytes, len) : "";
    BIO_free(memory);
    return text;
}

bool pki_ensure_key(const char *folder, const char *name, struct err *err)
{
    const char *path = path_of(folder, name, "key");
    AUTO_IDENTITY struct identity own = {0};

    if (!is_absent(path)) {
        own = read_identity(NULL, path);
        return own.key || damaged(path, err);
    }

    const char *key = pki_new_key(err);
    return key && save(path, key, err);
}

bool pki_ensure_authority(const char *folder, const char *name, int64_t now, struct err *err)
{
    const char *path = path_of(folder, name, "crt");
    AUTO_IDENTITY struct identity own = {0};

    if (!is_absent(path))
        return load_authority(&own, folder, name, err);
    if (!pki_ensure_key(folder, name, err))
        return false;
    own = read_identity(NULL, path_of(folder, name, "key"));
    return make_authority(&own, name, now) ? save(path, certificate_pem(own.cert), err)
                                           : openssl_failed(err, name);
}

static bool same_extension(const X509 *a, const X509 *b, int nid)
{
    X509_EXTENSION *of_a = X509_get_ext(a, X509_get_ext_by_NID(a, nid, -1));
    X509_EXTENSION *of_b = X509_get_ext(b, X509_get_ext_by_NID(b, nid, -1));

    if (!of_a || !of_b)
        return of_a == of_b;
    return !ASN1_OCTET_STRING_cmp(X509_EXTENSION_get_data(of_a), X509_EXTENSION_get_data(of_b));
}

static bool is_as_good(const struct identity *old, const X509 *fresh,
                       const struct identity *authority, int64_t now)
{
    return old->cert && old->key && X509_check_private_key(old->cert, old->key) &&
           X509_verify(old->cert, authority->key) == 1 &&
           ASN1_TIME_cmp_time_t(X509_get0_notBefore(old->cert), now / SECOND) <= 0 &&
           ASN1_TIME_cmp_time_t(X509_get0_notAfter(old->cert), (now + PKI_RENEW_BEFORE) / SECOND) >
               0 &&
           !X509_subject_name_cmp(old->cert, fresh) &&
           same_extension(old->cert, fresh, NID_subject_alt_name);
}

static struct pki_pair pair_of(const struct identity *identity)
{
    return (struct pki_pair){certificate_pem(identity->cert), certificate_key_pem(identity->key)};
}

static const char *shortened(const char *chain)
{
    const char *at = chain;

    for (int links = 0; at && links < MAX_CHAIN; links++)
        at = strstr(at + 1, "-----BEGIN");
    return at ? scratch_strndup(chain, at - chain) : chain;
}

bool pki_succeed(struct pki_pair old, const char *name, int64_t now, struct pki_pair *fresh,
                 const char **chain, struct err *err)
{
    AUTO_IDENTITY struct identity earlier = identity_parse(old.cert, old.key);
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};

    if (!earlier.cert || !earlier.key || !make_authority(&own, name, now))
        return openssl_failed(err, name);
    *fresh = pair_of(&own);

    /* The link is the same certificate, signed by the earlier authority. */
    if (!certificate_extend(own.cert, earlier.cert, NID_authority_key_identifier, "keyid") ||
        !certificate_sign(own.cert, &earlier))
        return openssl_failed(err, name);
    *chain = shortened(scratch_printf("%s%s", certificate_pem(own.cert), *chain));
    return true;
}

bool pki_is_from_first_release(const char *cert_pem)
{
    AUTO_IDENTITY struct identity own = identity_parse(cert_pem, NULL);

    return own.cert && js_find(certificate_subject(own.cert, NID_commonName), "", "sublet-ca");
}

bool pki_issue(struct pki_pair authority, const struct pki_leaf *leaf, int64_t now,
               struct pki_pair *pair, struct err *err)
{
    AUTO_IDENTITY struct identity signer = identity_parse(authority.cert, authority.key),
                                  fresh = {0};

    if (!signer.cert || !signer.key || !make_leaf(&fresh, leaf, &signer, now))
        return openssl_failed(err, leaf->common_name);
    *pair = pair_of(&fresh);
    return true;
}

bool pki_ensure_leaf(const char *folder, const struct pki_leaf *leaf, int64_t now,
                     struct pki_pair *pair, struct err *err)
{
    const char *path = path_of(folder, leaf->name, "pem");
    AUTO_IDENTITY struct identity old = read_identity(path, path);
    AUTO_IDENTITY struct identity authority = {0}, fresh = {0};

    if (!load_authority(&authority, folder, leaf->authority, err))
        return false;
    if (!make_leaf(&fresh, leaf, &authority, now))
        return openssl_failed(err, leaf->common_name);

    bool keep = is_as_good(&old, fresh.cert, &authority, now);
    struct pki_pair chosen = pair_of(keep ? &old : &fresh);
    if (pair)
        *pair = chosen;

    const char *chain =
        file_text(scratch_printf("%s/%s" PKI_CHAIN, folder, leaf->authority), MAX_FILE_SIZE);
    return keep || save(path, scratch_printf("%s%s%s", chosen.cert, chain, chosen.key), err);
}

int64_t pki_due(const char *folder, const char *name)
{
    AUTO_IDENTITY struct identity leaf = read_identity(path_of(folder, name, "pem"), NULL);
    struct tm end;

    return leaf.cert && ASN1_TIME_to_tm(X509_get0_notAfter(leaf.cert), &end)
               ? timegm(&end) * SECOND - PKI_RENEW_BEFORE
               : 0;
}
