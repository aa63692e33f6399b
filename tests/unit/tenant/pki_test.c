#include "base/file.h"
#include "support/expect.h"
#include "support/folder.h"
#include "tenant/pki/pki.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

#define NOW (INT64_C(1800000000) * SECOND)

static const struct pki_leaf server = {"server", "ca", "api", NULL, "api.example 10.0.0.1 fd00::1"};
static const struct pki_leaf client = {"client", "ca", "ann", "admins"};

static const char *new_pki(const char *folder)
{
    struct err err;

    assert_true(file_make_dirs(folder, 0700, &err));
    assert_true(pki_ensure_authority(folder, "ca", NOW, &err));
    assert_true(pki_ensure_authority(folder, "other", NOW, &err));
    return folder;
}

static const char *ensure(const char *folder, const struct pki_leaf *leaf, int64_t now)
{
    struct pki_pair pair;
    struct err err;

    if (!pki_ensure_leaf(folder, leaf, now, &pair, &err))
        fail_msg("%s", err.text);
    return pair.cert;
}

/* As a TLS peer would: as a server's certificate for `host`, or else as a client's. */
static bool verifies(const char *ca_file, const char *pem, const char *host, int64_t now)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    X509 *cert = PEM_read_bio_X509(text, NULL, NULL, NULL);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();

    assert_true(X509_STORE_load_file(store, ca_file));
    assert_true(X509_STORE_CTX_init(context, store, cert, NULL));
    X509_STORE_CTX_set_time(context, 0, now / SECOND);
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_X509_STRICT);
    X509_STORE_CTX_set_purpose(context, host ? X509_PURPOSE_SSL_SERVER : X509_PURPOSE_SSL_CLIENT);

    bool good = X509_verify_cert(context) == 1 && (!host || X509_check_ip_asc(cert, host, 0) == 1 ||
                                                   X509_check_host(cert, host, 0, 0, NULL) == 1);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    X509_free(cert);
    BIO_free(text);
    return good;
}

static void leaves_serve_their_own_purpose_names_and_authority(void **state UNUSED)
{
    const char *serving = ensure(new_pki("a"), &server, NOW);
    AUTO_BUF struct buf cert = {0}, key = {0};
    struct pki_pair unsaved;
    struct err err;

    assert_true(verifies("a/ca.crt", serving, "api.example", NOW));
    assert_true(verifies("a/ca.crt", serving, "10.0.0.1", NOW - 10 * MINUTE));
    assert_true(verifies("a/ca.crt", serving, "fd00::1", NOW));
    assert_false(verifies("a/ca.crt", serving, "10.0.0.2", NOW));
    assert_false(verifies("a/ca.crt", serving, NULL, NOW));
    assert_false(verifies("a/other.crt", serving, "api.example", NOW));

    assert_true(file_read("a/ca.crt", 4096, &cert, &err) &&
                file_read("a/ca.key", 4096, &key, &err));
    assert_false(pki_issue((struct pki_pair){cert.data, "damaged"}, &client, NOW, &unsaved, &err));
    assert_true(pki_issue((struct pki_pair){cert.data, key.data}, &client, NOW, &unsaved, &err));
    assert_true(verifies("a/ca.crt", unsaved.cert, NULL, NOW));
    assert_false(verifies("a/ca.crt", unsaved.cert, "ann", NOW));
    assert_int_not_equal(access("a/client.pem", F_OK), 0);
}

static void a_leaf_is_kept_until_it_nears_its_end(void **state UNUSED)
{
    const int64_t due = NOW + PKI_LEAF_LIFETIME - PKI_RENEW_BEFORE;
    const char *first = ensure(new_pki("b"), &client, NOW);

    expect_text("not due", ensure(new_pki("b"), &client, due - HOUR), first);
    assert_false(verifies("b/ca.crt", first, NULL, due + PKI_RENEW_BEFORE + HOUR));
    assert_true(verifies("b/ca.crt", ensure("b", &client, due + HOUR), NULL,
                         due + PKI_RENEW_BEFORE + HOUR));
    /* The clock was wrong, and has been put back. */
    assert_true(verifies("b/ca.crt", ensure("b", &client, NOW), NULL, NOW));
}

static void a_leaf_is_reissued_when_it_no_longer_fits(void **state UNUSED)
{
    static const struct pki_leaf changed[] = {
        {"server", "ca", "api", NULL, "api.example 10.0.0.1"},
        {"server", "ca", "api", NULL, "api.example 10.0.0.2 fd00::1"},
        {"server", "ca", "api", "group", "api.example 10.0.0.1 fd00::1"},
        {"server", "other", "api", NULL, "api.example 10.0.0.1 fd00::1"},
        {"server", "ca", "api"},
    };

    for (size_t i = 0; i < COUNT(changed); i++) {
        const char *before = ensure(new_pki("c"), &server, NOW);

        assert_string_not_equal(ensure("c", &changed[i], NOW), before);
    }
    folder_write("c/server.pem", "damaged");
    assert_true(verifies("c/ca.crt", ensure("c", &server, NOW), "api.example", NOW));
}

static void damaged_keys_are_never_replaced(void **state UNUSED)
{
    struct err err;

    new_pki("d");
    unlink("d/ca.key");
    assert_false(pki_ensure_authority("d", "ca", NOW, &err));
    expect_contains("missing key", err.text, "d/ca.key is missing or damaged");
    assert_int_not_equal(access("d/ca.key", F_OK), 0);

    folder_write("d/other.crt", "damaged");
    assert_false(pki_ensure_authority("d", "other", NOW, &err));
    folder_write("d/account.key", "damaged");
    assert_false(pki_ensure_key("d", "account", &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(leaves_serve_their_own_purpose_names_and_authority),
        TEST(a_leaf_is_kept_until_it_nears_its_end),
        TEST(a_leaf_is_reissued_when_it_no_longer_fits),
        TEST(damaged_keys_are_never_replaced),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
