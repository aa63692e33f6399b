#include "support/expect.h"
#include "tenant/state/clone_secrets.h"

#include <string.h>

/* From the key in a snapshot to a new one, which it returns as the file has it. */
static const char *prepare(struct clone_secrets *keys, const char *file)
{
    const struct snapshot_summary snapshot = {
        .key_files = json_pack("{ss}", OWN_KEY_FILE, text_base64(file, strlen(file)))};
    const char *next = clone_secrets_prepare(keys, &snapshot, &(struct err){0});

    assert_non_null(next);
    return next;
}

static void a_secret_opens_only_with_the_key_of_its_clone(void **state UNUSED)
{
    const uint8_t first_key[CLONE_KEY_SIZE] = {1};
    Etcd__KeyValue kv = {.key = bytes_of("secrets/shop/a"), .value = bytes_of("swordfish")};
    struct clone_secrets clone, its_clone;
    struct err err;

    prepare(&its_clone, prepare(&clone, text_base64(first_key, sizeof first_key)));
    clone_secrets_encrypt(&clone, &kv);
    assert_true(clone_secrets_is_encrypted(&kv));
    assert_false(clone_secrets_decrypt(&clone, &kv, &err));
    expect_contains("the original's key", err.text, "does not decrypt secrets/shop/a");
    assert_true(clone_secrets_decrypt(&its_clone, &kv, &err));
    assert_int_equal(bytes_compare(kv.value, bytes_of("swordfish")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_secret_opens_only_with_the_key_of_its_clone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
