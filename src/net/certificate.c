#include "net/certificate.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/digest.h"
#include "net/address.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

static const struct {
    const char *name;
    int extension;
    const char *value;
} usages[] = {
    {"signing", NID_key_usage, "digitalSignature"},
    {"digital signature", NID_key_usage, "digitalSignature"},
    {"content commitment", NID_key_usage, "nonRepudiation"},
    {"key encipherment", NID_key_usage, "keyEncipherment"},
    {"key agreement", NID_key_usage, "keyAgreement"},
    {"data encipherment", NID_key_usage, "dataEncipherment"},
    {"cert sign", NID_key_usage, "keyCertSign"},
    {"crl sign", NID_key_usage, "cRLSign"},
    {"encipher only", NID_key_usage, "encipherOnly"},
    {"decipher only", NID_key_usage, "decipherOnly"},
    {"any", NID_ext_key_usage, "anyExtendedKeyUsage"},
    {"server auth", NID_ext_key_usage, "serverAuth"},
    {"client auth", NID_ext_key_usage, "clientAuth"},
    {"code signing", NID_ext_key_usage, "codeSigning"},
    {"email protection", NID_ext_key_usage, "emailProtection"},
    {"s/mime", NID_ext_key_usage, "emailProtection"},
    {"ipsec end system", NID_ext_key_usage, "ipsecEndSystem"},
    {"ipsec tunnel", NID_ext_key_usage, "ipsecTunnel"},
    {"ipsec user", NID_ext_key_usage, "ipsecUser"},
    {"timestamping", NID_ext_key_usage, "timeStamping"},
    {"ocsp signing", NID_ext_key_usage, "OCSPSigning"},
    {"microsoft sgc", NID_ext_key_usage, "msSGC"},
    {"netscape sgc", NID_ext_key_usage, "nsSGC"},
};

void identity_free(struct identity *identity)
{
    X509_free(identity->cert);
    EVP_PKEY_free(identity->key);
    /* A failed parse must not look like the failure of this thread's next TLS call. */
    ERR_clear_error();
}

struct identity identity_parse(const char *cert_pem, const char *key_pem)
{
    BIO *cert = BIO_new_mem_buf(cert_pem ? cert_pem : "", -1);
    BIO *key = BIO_new_mem_buf(key_pem ? key_pem : "", -1);
    struct identity identity = {PEM_read_bio_X509(cert, NULL, NULL, ""),
                                PEM_read_bio_PrivateKey(key, NULL, NULL, "")};

    BIO_free(cert);
    BIO_free(key);
    return identity;
}

bool certificate_begin(struct identity *own, int64_t not_before, int64_t not_after)
{
    X509 *cert = own->cert = X509_new();

    return cert && own->key && X509_set_version(cert, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert), 1 + random_below(INT64_MAX)) &&
           ASN1_TIME_set(X509_getm_notBefore(cert), not_before / SECOND) &&
           ASN1_TIME_set(X509_getm_notAfter(cert), not_after / SECOND) &&
           X509_set_pubkey(cert, own->key);
}

static const char *take_text(BIO *memory)
{
    char *bytes = NULL;
    long len = BIO_get_mem_data(memory, &bytes);
    const char *text = len > 0 ? scratch_strndup(bytes, len) : "";

    BIO_free(memory);
    return text;
}

/* In the traditional form: the API server reads no other as a service-account key. */
const char *certificate_key_pem(const EVP_PKEY *key)
{
    BIO *memory = BIO_new(BIO_s_mem());

    PEM_write_bio_PrivateKey_traditional(memory, key, NULL, NULL, 0, NULL, NULL);
    return take_text(memory);
}

const char *certificate_pem(const X509 *cert)
{
    BIO *memory = BIO_new(BIO_s_mem());

    PEM_write_bio_X509(memory, cert);
    return take_text(memory);
}

bool certificate_extend(X509 *cert, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, issuer, cert, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(cert, extension, -1);

    X509_EXTENSION_free(extension);
    return added;
}

bool certificate_sign(X509 *cert, const struct identity *authority)
{
    return X509_set_issuer_name(cert, X509_get_subject_name(authority->cert)) &&
           X509_sign(cert, authority->key, EVP_sha256()) > 0;
}

static X509_REQ *parse_request(const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    X509_REQ *request = PEM_read_bio_X509_REQ(text, NULL, NULL, "");

    BIO_free(text);
    if (request && X509_REQ_verify(request, X509_REQ_get0_pubkey(request)) == 1)
        return request;
    X509_REQ_free(request);
    ERR_clear_error();
    return NULL;
}

static bool is_host(const GENERAL_NAME *name)
{
    return name->type == GEN_DNS || name->type == GEN_IPADD;
}

/* Only of the four kinds that Kubernetes copies. May be NULL. */
static GENERAL_NAMES *requested_names(X509_REQ *request)
{
    X509_EXTENSIONS *extensions = X509_REQ_get_extensions(request);
    GENERAL_NAMES *names = X509V3_get_d2i(extensions, NID_subject_alt_name, NULL, NULL);

    for (int i = sk_GENERAL_NAME_num(names) - 1; i >= 0; i--) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

        if (!is_host(name) && name->type != GEN_EMAIL && name->type != GEN_URI)
            GENERAL_NAME_free(sk_GENERAL_NAME_delete(names, i));
    }
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return names;
}

/* A value with a NUL in it must not pass for its first part, and reads as "". */
static json_t *subject_values(const X509_NAME *subject, int nid)
{
    json_t *values = json_array();

    for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, nid, at)) >= 0;) {
        unsigned char *text = NULL;
        int len =
            ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));

        json_array_append(
            values,
            js_string(len > 0 && !memchr(text, 0, len) ? scratch_strndup((char *)text, len) : ""));
        OPENSSL_free(text);
    }
    return values;
}

json_t *certificate_subject(const X509 *cert, int nid)
{
    return subject_values(X509_get_subject_name(cert), nid);
}

/* Counts them, and sets `last`. */
static int read_subject(const X509_NAME *subject, int nid, const char **last)
{
    const json_t *values = subject_values(subject, nid);

    *last = js_str(json_array_get(values, json_array_size(values) - 1), "");
    return (int)json_array_size(values);
}

static json_t *hosts_among(const GENERAL_NAMES *names)
{
    json_t *hosts = json_array();

    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        const ASN1_STRING *value = GENERAL_NAME_get0_value(name, NULL);
        const char *bytes = (const char *)ASN1_STRING_get0_data(value), *text = "";
        size_t len = (size_t)ASN1_STRING_length(value);

        if (name->type == GEN_DNS && len && !memchr(bytes, 0, len))
            text = scratch_strndup(bytes, len);
        else if (name->type == GEN_IPADD && (len == 4 || len == 16))
            text = inet_ntop(len == 4 ? AF_INET : AF_INET6, bytes, scratch_alloc(INET6_ADDRSTRLEN),
                             INET6_ADDRSTRLEN);
        if (is_host(name))
            js_add_str(hosts, text);
    }
    return hosts;
}

bool certificate_read_request(const char *pem, struct certificate_request *content)
{
    X509_REQ *request = parse_request(pem);

    if (!request)
        return false;

    const X509_NAME *subject = X509_REQ_get_subject_name(request);
    GENERAL_NAMES *names = requested_names(request);
    *content = (struct certificate_request){.hosts = hosts_among(names)};
    read_subject(subject, NID_commonName, &content->common_name);
    content->group_count = read_subject(subject, NID_organizationName, &content->group);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
        *(is_host(sk_GENERAL_NAME_value(names, i)) ? &content->has_hosts
                                                   : &content->has_other_names) = true;
    GENERAL_NAMES_free(names);
    X509_REQ_free(request);
    ERR_clear_error();
    return true;
}

static bool add_usages(X509 *cert, X509 *issuer, int extension, const json_t *wanted)
{
    AUTO_BUF struct buf list = {0};

    for (size_t i = 0; i < COUNT(usages); i++)
        if (usages[i].extension == extension && js_find(wanted, "", usages[i].name))
            buf_printf(&list, ",%s", usages[i].value);
    return !list.len ||
           certificate_extend(cert, issuer, extension,
                              extension == NID_key_usage ? scratch_printf("critical%s", list.data)
                                                         : list.data + 1);
}

static bool copy_names(X509 *cert, X509_REQ *request)
{
    const X509_NAME *subject = X509_REQ_get_subject_name(request);
    GENERAL_NAMES *names = requested_names(request);
    bool ok = X509_set_subject_name(cert, subject) &&
              (sk_GENERAL_NAME_num(names) <= 0 ||
               X509_add1_ext_i2d(cert, NID_subject_alt_name, names, !X509_NAME_entry_count(subject),
                                 X509V3_ADD_DEFAULT) == 1);

    GENERAL_NAMES_free(names);
    return ok;
}

const char *certificate_issue(const char *request_pem, const struct certificate_terms *terms,
                              struct err *err)
{
    AUTO_IDENTITY struct identity authority = identity_parse(terms->ca_pem, terms->ca_key_pem);
    X509_REQ *request = parse_request(request_pem);
    AUTO_IDENTITY struct identity own = {.key = request ? X509_REQ_get_pubkey(request) : NULL};
    X509 *issuer = authority.cert;
    bool ok = issuer && authority.key &&
              certificate_begin(&own, terms->not_before, terms->not_after) &&
              add_usages(own.cert, issuer, NID_key_usage, terms->usages) &&
              add_usages(own.cert, issuer, NID_ext_key_usage, terms->usages) &&
              certificate_extend(own.cert, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
              certificate_extend(own.cert, issuer, NID_authority_key_identifier, "keyid") &&
              copy_names(own.cert, request) && certificate_sign(own.cert, &authority);

    X509_REQ_free(request);
    if (ok)
        return certificate_pem(own.cert);

    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return err_null(err, ERR_FAILED, "cannot sign: %s", reason ? reason : "bad request");
}

static bool add_to_subject(X509_REQ *request, int nid, const char *value)
{
    /* As a plain UTF8String, since OpenSSL would refuse a name of more than 64 letters. */
    return X509_NAME_add_entry_by_NID(X509_REQ_get_subject_name(request), nid, V_ASN1_UTF8STRING,
                                      (const unsigned char *)value, -1, -1, 0);
}

static bool request_hosts(X509_REQ *request, const json_t *hosts)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    X509_EXTENSIONS *extensions = NULL;
    bool ok = names;

    JS_EACH (item, hosts) {
        const char *host = js_str(item, "");
        int kind = address_from_ip(&(struct address){0}, host, 0) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = ok ? a2i_GENERAL_NAME(NULL, NULL, NULL, kind, host, 0) : NULL;

        ok = name && sk_GENERAL_NAME_push(names, name);
    }
    ok = ok && X509V3_add1_i2d(&extensions, NID_subject_alt_name, names, 0, 0) == 1 &&
         X509_REQ_add_extensions(request, extensions);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    GENERAL_NAMES_free(names);
    return ok;
}

const char *certificate_request_pem(EVP_PKEY *key, const char *common_name, const char *group,
                                    const json_t *hosts)
{
    X509_REQ *request = X509_REQ_new();
    BIO *memory = BIO_new(BIO_s_mem());
    bool ok = request && X509_REQ_set_pubkey(request, key) &&
              add_to_subject(request, NID_organizationName, group) &&
              add_to_subject(request, NID_commonName, common_name) &&
              (!json_array_size(hosts) || request_hosts(request, hosts)) &&
              X509_REQ_sign(request, key, EVP_sha256()) > 0 &&
              PEM_write_bio_X509_REQ(memory, request);
    const char *pem = take_text(memory);

    X509_REQ_free(request);
    return ok ? pem : NULL;
}

const char *certificate_key_hash(const X509 *cert)
{
    unsigned char *der = NULL, digest[SHA256_DIGEST_LENGTH];
    int len = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(cert), &der);
    AUTO_BUF struct buf text = {0};

    SHA256(der, len > 0 ? len : 0, digest);
    OPENSSL_free(der);
    buf_add_str(&text, "sha256:");
    for (size_t i = 0; i < sizeof digest; i++)
        buf_printf(&text, "%02x", digest[i]);
    return buf_scratch(&text);
}
