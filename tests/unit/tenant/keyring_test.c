/* Rotations, as far as they concern the folder of keys. */
#include "base/file.h"
#include "net/certificate.h"
#include "net/jwt.h"
#include "support/expect.h"
#include "support/folder.h"
#include "tenant/pki/keyring.h"
#include "tenant/pki/pki.h"
#include "tenant/pki/rotation_request.h"

#include <openssl/pem.h>
#include <string.h>

#define NOW (HOUR * 24 * 365 * 60)
#define NAMES TENANT_CA " " CLIENT_CA " " FRONT_PROXY_CA " " PRIVATE_CA " " NODE_CA " " ACCOUNT_KEY

static const char *text_of(const char *folder, const char *file)
{
    return file_text(scratch_printf("%s/%s", folder, file), 1 << 20);
}

static void name_as_first_release(const char *folder)
{
    AUTO_IDENTITY struct identity own =
        identity_parse(text_of(folder, "ca.crt"), text_of(folder, "ca.key"));
    X509_NAME *subject = X509_NAME_new();

    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8, (const unsigned char *)"sublet-ca", -1,
                               -1, 0);
    X509_set_subject_name(own.cert, subject);
    X509_NAME_free(subject);
    assert_true(certificate_sign(own.cert, &own));
    folder_write(scratch_printf("%s/ca.crt", folder), certificate_pem(own.cert));
}

static const char *new_keys(const char *folder, bool has_nodes)
{
    const char *names = TENANT_CA " " CLIENT_CA " " FRONT_PROXY_CA " " PRIVATE_CA;
    struct err err;

    assert_true(file_make_dirs(folder, 0700, &err) && pki_ensure_key(folder, ACCOUNT_KEY, &err));
    for (const char *name; (name = text_next(&names, ' '));)
        assert_true(pki_ensure_authority(folder, name, NOW, &err));
    assert_true(!has_nodes || pki_ensure_authority(folder, NODE_CA, NOW, &err));
    return folder;
}

static json_t *rotate(const char *folder, const char *overlaps, int64_t now)
{
    struct err err;

    assert_true(keyring_rotate(folder, J("{'id':'1','overlaps':{%s}}", overlaps), now, &err));
    return keyring_read(folder, &err);
}

static json_t *keys_in(const char *folder)
{
    json_t *keys = json_object();
    const char *names = NAMES;

    for (const char *name; (name = text_next(&names, ' '));)
        js_set_str(keys, name, text_of(folder, scratch_printf("%s.key", name)));
    return keys;
}

static void each_request_replaces_its_keys_with_their_overlaps(void **state UNUSED)
{
    static const struct {
        const char *name, *overlaps;
        bool is_first_release, has_nodes;
        const char *hours; /* of each key that changes */
    } rows[] = {
        {"credentials", "'credentials':-1", .hours = "{'client-ca':0}"},
        {"with an overlap", "'credentials':3600000", .hours = "{'client-ca':1}"},
        {"tokens", "'serviceAccountKey':-1", .hours = "{'service-account':25}"},
        {"authorities", "'authorities':-1", .has_nodes = true,
         "{'ca':25,'client-ca':25,'front-proxy-ca':25,'private-ca':25,'node-ca':25}"},
        {"both", "'authorities':-1,'credentials':-1",
         .hours = "{'ca':25,'client-ca':0,'front-proxy-ca':25,'private-ca':25}"},
        {"system:masters ends", "'credentials':-1", true,
         .hours = "{'ca':0,'client-ca':0,'front-proxy-ca':0,'private-ca':0}"},
        {"but nodes get time", "'credentials':-1", true, true,
         "{'ca':25,'client-ca':0,'front-proxy-ca':25,'private-ca':25,'node-ca':25}"},
        {"tokens alone stay alone", "'serviceAccountKey':0", true,
         .hours = "{'service-account':0}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *folder = new_keys(scratch_printf("row-%zu", i), rows[i].has_nodes);
        const json_t *before = keys_in(folder);
        json_t *hours = json_object();

        if (rows[i].is_first_release)
            name_as_first_release(folder);

        const json_t *record = rotate(folder, rows[i].overlaps, NOW);
        JS_EACH_KEY (name, key, keys_in(folder)) {
            int64_t end = keyring_last_end(record, name, NOW);

            if (!json_equal(key, js_get(before, name)))
                js_set_int(hours, name, end ? (end - NOW) / HOUR : 0);
        }
        expect_json(rows[i].name, hours, rows[i].hours);
    }
}

static void an_overlap_ends_in_time_or_with_a_shorter_one(void **state UNUSED)
{
    const char *folder = new_keys("overlap", false), *first = text_of(folder, "client-ca.crt");
    const json_t *record = rotate(folder, "'credentials':3600000", NOW);

    expect_text("during", keyring_overlapping(record, CLIENT_CA, NOW + HOUR - 1), first);
    expect_text("after", keyring_overlapping(record, CLIENT_CA, NOW + HOUR), "");
    assert_int_equal(keyring_next_end(record, NOW), NOW + HOUR);
    assert_int_equal(keyring_revoked_before(record, NOW), 0);
    assert_int_equal(keyring_revoked_before(record, NOW + HOUR), NOW);

    /* A clock that goes back revives nothing. */
    record = rotate(folder, "'credentials':0", NOW + MINUTE);
    expect_text("cut short", keyring_overlapping(record, CLIENT_CA, NOW + MINUTE), "");
    assert_int_equal(keyring_next_end(record, NOW + MINUTE), 0);
    expect_text("earlier", keyring_overlapping(record, CLIENT_CA, NOW), "");
    record = rotate(folder, "'serviceAccountKey':0", NOW + HOUR);
    assert_int_equal(keyring_revoked_before(record, NOW + HOUR), NOW + MINUTE);
}

static bool accepts(const char *authority_pem, const char *leaf_file)
{
    AUTO_IDENTITY struct identity authority = identity_parse(authority_pem, NULL);
    STACK_OF(X509) *shown = sk_X509_new_null();
    BIO *text = BIO_new_mem_buf(leaf_file, -1);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();

    for (X509 *cert; (cert = PEM_read_bio_X509(text, NULL, NULL, ""));)
        sk_X509_push(shown, cert);
    X509_STORE_add_cert(store, authority.cert);
    X509_STORE_CTX_init(check, store, sk_X509_value(shown, 0), shown);
    X509_STORE_CTX_set_time(check, 0, NOW / SECOND);

    bool ok = X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    sk_X509_pop_free(shown, X509_free);
    BIO_free(text);
    return ok;
}

static void whoever_trusts_one_of_eight_earlier_authorities_accepts_the_server(void **state UNUSED)
{
    const struct pki_leaf server = {"server", TENANT_CA, "api", NULL, "api.example"};
    const char *folder = new_keys("chain", false), *authorities[10];
    struct err err;

    for (size_t i = 0; i < COUNT(authorities); i++) {
        if (i)
            rotate(folder, "'authorities':0", NOW);
        authorities[i] = text_of(folder, "ca.crt");
    }
    assert_true(pki_ensure_leaf(folder, &server, NOW, NULL, &err));
    for (size_t i = 0; i < COUNT(authorities); i++)
        assert_int_equal(accepts(authorities[i], text_of(folder, "server.pem")), i > 0);
}

static const char *stored_token(const char *folder)
{
    const char *token = jwt_sign(text_of(folder, ACCOUNT_KEY ".key"), J("{}"));

    return text_base64(token, strlen(token));
}

static void the_record_mends_a_rotation_that_was_cut_off(void **state UNUSED)
{
    const char *folder = new_keys("cut", false), *old_key = text_of(folder, "ca.key");
    const char *old_token = stored_token(folder);
    const json_t *record = rotate(folder, "'authorities':0,'serviceAccountKey':0", NOW);
    const char *former = js_join(js_get(record, "formerKeyIDs"), " ");
    struct err err;

    assert_true(jwt_is_stored_with_key(old_token, former));
    assert_false(jwt_is_stored_with_key(stored_token(folder), former));
    assert_false(jwt_is_stored_with_key("bm90IGEgdG9rZW4=", former));

    folder_write("cut/ca.key", old_key);
    assert_true(keyring_install(folder, &err) && pki_ensure_authority(folder, "ca", NOW, &err));
    folder_write("cut/" KEYRING_FILE, "{");
    assert_false(keyring_install(folder, &err));
    expect_contains("damaged", err.text, KEYRING_FILE " is damaged");
}

static void a_counter_rotates_once_however_many_replicas_see_it(void **state UNUSED)
{
    const json_t *config = J("{'rotation':{'credentials':2,'authorities':1,'overlap':'1s'}}");
    const json_t *record = J("{'counters':{'authorities':1}}");
    struct err err;

    assert_true(rotation_request_add(".", rotation_request_of_config(config, record), &err));
    expect_json("raised", js_get(rotation_request_pending(".", record), "overlaps"),
                "{'credentials':1000}");
    record = J("{'counters':{'authorities':3,'credentials':2}}");
    assert_null(rotation_request_of_config(config, record));
    assert_null(rotation_request_pending(".", record));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_request_replaces_its_keys_with_their_overlaps),
        TEST(an_overlap_ends_in_time_or_with_a_shorter_one),
        TEST(whoever_trusts_one_of_eight_earlier_authorities_accepts_the_server),
        TEST(the_record_mends_a_rotation_that_was_cut_off),
        TEST(a_counter_rotates_once_however_many_replicas_see_it),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
