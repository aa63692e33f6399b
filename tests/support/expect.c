#include "support/expect.h"

#include <string.h>

static struct scratch_scope test_scope;

int test_setup(void **state UNUSED)
{
    scratch_enter(&test_scope, NULL);
    return 0;
}

int test_teardown(void **state UNUSED)
{
    seeds_report();
    scratch_leave(&test_scope);
    return 0;
}

json_t *J(const char *fmt, ...)
{
    struct err err;
    va_list args;

    va_start(args, fmt);
    const char *text = text_replace(scratch_vprintf(fmt, args), "'", "\"");
    va_end(args);

    json_t *value = js_parse(text, strlen(text), &err);
    if (!value)
        fail_msg("%s in %s", err.text, text);
    return value;
}

static void mismatch(const char *name, const char *got, const char *want, const char *file,
                     int line)
{
    print_error("%s\n   got: %s\n  want: %s\n", name, got ? got : "(none)", want ? want : "(none)");
    _fail(file, line);
}

void expect_json_at(const char *name, const json_t *got, const char *want, const char *file,
                    int line)
{
    expect_text_at(name, js_dump(got), js_dump(want ? J("%s", want) : NULL), file, line);
}

void expect_text_at(const char *name, const char *got, const char *want, const char *file, int line)
{
    if (!text_eq(got, want))
        mismatch(name, got, want, file, line);
}

void expect_contains_at(const char *name, const char *got, const char *part, const char *file,
                        int line)
{
    if (!got || !strstr(got, part))
        mismatch(name, got, scratch_printf("...%s...", part), file, line);
}

size_t count_in(const char *text, const char *part)
{
    return (strlen(text) - strlen(text_replace(text, part, ""))) / strlen(part);
}

uint32_t seeded_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 33) % bound;
}
