/* The store by itself, for tests and benchmarks. It prints "ready", releases its memory on SIGUSR1,
 * and stops on SIGTERM. */
#include "base/text.h"
#include "net/loop.h"
#include "store/store.h"

#include <signal.h>
#include <stdio.h>

static void on_signal(evutil_socket_t number, short what UNUSED, void *store)
{
    if (number == SIGUSR1)
        store_release(store);
    else
        loop_stop();
}

static void serve(struct store *store)
{
    struct event *signals[] = {evsignal_new(loop_base(), SIGTERM, on_signal, store),
                               evsignal_new(loop_base(), SIGUSR1, on_signal, store)};

    for (size_t i = 0; i < COUNT(signals); i++)
        event_add(signals[i], NULL);
    puts("ready");
    fflush(stdout);
    loop_run();
    for (size_t i = 0; i < COUNT(signals); i++)
        event_free(signals[i]);
}

int main(int argc, char **argv)
{
    int64_t progress_interval = 0, quota = 0;
    struct err err;
    SCRATCH;

    if (argc < 3 || (argc > 3 && !clock_parse_duration(argv[3], &progress_interval)) ||
        (argc > 4 && !text_to_int(argv[4], &quota))) {
        fputs("usage: store_server FILE SOCKET [PROGRESS_INTERVAL [QUOTA]]\n", stderr);
        return 2;
    }

    struct store *store = store_open(argv[1], false, &err);
    if (store)
        store_set_quota(store, quota, "/registry");

    bool ok = store && store_listen(store, argv[2], progress_interval, &err);
    if (ok)
        serve(store);
    else
        fprintf(stderr, "%s\n", err.text);
    store_close(store);
    loop_free();
    return !ok;
}
