#include "support/requests.h"

#include "base/clock.h"
#include "net/certificate.h"
#include "support/expect.h"

#include <openssl/pem.h>

void make_authority(const char **ca_pem, const char **key_pem)
{
    AUTO_IDENTITY struct identity ca = {.key = EVP_EC_gen("P-256")};

    assert_true(certificate_begin(&ca, 0, HOUR * 24 * 365 * 100) &&
                certificate_extend(ca.cert, ca.cert, NID_subject_key_identifier, "hash") &&
                certificate_sign(ca.cert, &ca));
    *ca_pem = certificate_pem(ca.cert);
    *key_pem = certificate_key_pem(ca.key);
}

const char *make_request(const char *group, const char *name, const char *alternatives)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};
    X509_REQ *request = X509_REQ_new();
    X509_NAME *subject = X509_REQ_get_subject_name(request);
    X509_EXTENSIONS *extensions = sk_X509_EXTENSION_new_null();
    BIO *memory = BIO_new(BIO_s_mem());
    char *pem;

    X509_NAME_add_entry_by_txt(subject, "O", MBSTRING_UTF8, (const void *)group, -1, -1, 0);
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8, (const void *)name, -1, -1, 0);
    sk_X509_EXTENSION_push(extensions,
                           X509V3_EXT_conf_nid(NULL, NULL, NID_basic_constraints, "CA:TRUE"));
    if (alternatives)
        sk_X509_EXTENSION_push(extensions,
                               X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, alternatives));
    assert_true(
        X509_REQ_add_extensions(request, extensions) && X509_REQ_set_pubkey(request, own.key) &&
        X509_REQ_sign(request, own.key, EVP_sha256()) && PEM_write_bio_X509_REQ(memory, request));

    long len = BIO_get_mem_data(memory, &pem);
    const char *text = text_base64(pem, len);
    BIO_free(memory);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    X509_REQ_free(request);
    return text;
}
