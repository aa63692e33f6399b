/* Gives a fuzz target each file of a folder, and each of their beginnings. */
#include "base/file.h"
#include "fuzz/fuzz.h"
#include "support/expect.h"

#include <string.h>

enum {
    MAX_SEED_BYTES = 1 << 20,
    BEGINNINGS = 64
};

static const char *folder;

static void feed(const struct buf *seed, size_t len)
{
    uint8_t *exact = memcpy(xmalloc(len), buf_str(seed), len);

    LLVMFuzzerTestOneInput(exact, len);
    free(exact);
}

static void the_seeds_break_no_requirement(void **state UNUSED)
{
    struct err err;
    const char **names = file_list(folder, &err);

    assert_true(names && *names);
    for (; names && *names; names++) {
        AUTO_BUF struct buf seed = {0};

        assert_true(
            file_read(scratch_printf("%s/%s", folder, *names), MAX_SEED_BYTES, &seed, &err));
        for (size_t part = 1; part <= BEGINNINGS; part++)
            feed(&seed, seed.len * part / BEGINNINGS);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {TEST(the_seeds_break_no_requirement)};

    folder = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
