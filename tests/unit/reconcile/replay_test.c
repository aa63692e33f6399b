/* A seed decides a simulated run. The program plays seeds for itself in other processes. */
#include "base/buf.h"
#include "base/file.h"
#include "controllers/registry.h"
#include "net/certificate.h"
#include "support/sync_fixture.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_TRACE_BYTES = 16 << 20
};

static void start_jobs(void)
{
    job_start(&(const struct controllers){world.executor, world.tenant});
}

static const char *new_certificate_request(void)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};

    return certificate_request_pem(own.key, "someone", "group", NULL);
}

/* It has generated names, Events, jitter, keys and walks over hash tables. */
static void play(uint64_t seed)
{
    SCRATCH;

    sync_begin(seed, NULL);
    for (int i = 0; i < 8; i++) {
        sync_put_pod(scratch_printf("p%d", i),
                     scratch_printf("{'spec':{'containers':[{'name':'c','args':[%s]}]}}",
                                    js_dump(js_string(new_certificate_request()))));
        world_put(TENANT, &RES_JOBS,
                  J("{'metadata':{'namespace':'ns','name':'j%d'},'spec':{'parallelism':2,"
                    "'selector':{'matchLabels':{'job':'%d'}},'template':{"
                    "'metadata':{'labels':{'job':'%d'}},'spec':{'containers':[{'name':'c'}]}}}}",
                    i, i, i));
    }
    world_settle();
    world_restart();
    start_jobs();
    world_settle();
    world_end();
}

/* The trace of the range's last seed. */
static const char *trace_of(const char *seeds)
{
    const char *path = scratch_printf("/dev/shm/sublet-trace-%d", getpid());
    AUTO_BUF struct buf trace = {0};
    struct err err;
    int status = -1;
    pid_t child = fork();

    if (!child) {
        setenv("WORLD_TRACE", path, true);
        setenv("SUBLET_UNIT_SEEDS", seeds, true);
        execl("/proc/self/exe", "replay_test", "play", NULL);
        _exit(EXIT_FAILURE);
    }
    waitpid(child, &status, 0);
    assert_true(file_read(path, MAX_TRACE_BYTES, &trace, &err));
    unlink(path);
    assert_int_equal(status, 0);

    const char *last = buf_scratch(&trace);
    for (const char *later; (later = strstr(last, "\nseed "));)
        last = later + 1;
    return last;
}

static void a_seed_gives_the_same_trace_in_another_process(void **state UNUSED)
{
    const char *trace = trace_of("3");

    expect_contains("names", trace, "generateName");
    expect_contains("Events", trace, "SuccessfulCreate");
    expect_contains("keys", trace, "CERTIFICATE REQUEST");
    assert_true(text_eq(trace, trace_of("3")));
    assert_false(text_eq(strchr(trace, '\n'), strchr(trace_of("4"), '\n')));
}

static void a_seed_gives_the_same_trace_after_other_seeds(void **state UNUSED)
{
    assert_true(text_eq(trace_of("3"), trace_of("1-3")));
}

int main(int argc, char **argv UNUSED)
{
    const struct CMUnitTest tests[] = {
        TEST(a_seed_gives_the_same_trace_in_another_process),
        TEST(a_seed_gives_the_same_trace_after_other_seeds),
    };

    if (argc == 1)
        return cmocka_run_group_tests(tests, NULL, NULL);
    EACH_SEED (seed, 1, 1)
        play(seed);
    return EXIT_SUCCESS;
}
