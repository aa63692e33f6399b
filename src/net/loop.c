#include "net/loop.h"

#include "base/arena.h"
#include "base/thread.h"

#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

struct job {
    LIST_ENTRY(job) link;
    void (*work)(void *arg), (*done)(void *arg);
    void *arg;
    pthread_t thread;
    int finished_fd;
    struct event *finished;
    struct timer retry;
};

static struct event_base *base;
static LIST_HEAD(, job) jobs;
static void (*on_termination)(void *arg);

/* libevent keeps a small record for every descriptor number that it has seen. Made as connections
 * come, each would pin a page of its own between their buffers. */
void loop_reserve(size_t descriptors)
{
    SCRATCH;
    int *fds = scratch_alloc(descriptors * sizeof *fds);
    size_t count = 0;

    loop_base();
    for (; count < descriptors && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0; count++) {
        struct event *event = event_new(base, fds[count], EV_READ, NULL, NULL);

        event_add(event, NULL);
        event_free(event);
    }
    while (count)
        close(fds[--count]);
}

struct event_base *loop_base(void)
{
    if (!base) {
        signal(SIGPIPE, SIG_IGN);
        base = event_base_new();
    }
    if (!base) {
        perror("sublet: create the event loop");
        abort();
    }
    return base;
}

void loop_run(void)
{
    /* A scope for each round, so that a callback without its own cannot fill the caller's. */
    do {
        SCRATCH;

        event_base_loop(loop_base(), EVLOOP_ONCE | EVLOOP_NO_EXIT_ON_EMPTY);
    } while (!event_base_got_exit(base));
}

void loop_stop(void)
{
    event_base_loopexit(loop_base(), NULL);
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    SCRATCH;

    on_termination(arg);
}

void loop_on_termination(void (*stop)(void *arg), void *arg)
{
    static const int signals[] = {SIGTERM, SIGINT};
    static struct event *events[COUNT(signals)];

    on_termination = stop;
    for (size_t i = 0; i < COUNT(signals); i++) {
        if (events[i])
            event_free(events[i]);
        events[i] = stop ? evsignal_new(loop_base(), signals[i], on_signal, arg) : NULL;
        if (stop)
            evsignal_add(events[i], NULL);
    }
}

void loop_close(struct event **event)
{
    if (!*event)
        return;

    int fd = event_get_fd(*event);
    event_free(*event);
    close(fd);
    *event = NULL;
}

static void free_job(struct job *job)
{
    if (job->finished) {
        pthread_join(job->thread, NULL);
        loop_close(&job->finished);
    }
    timer_stop(&job->retry);
    LIST_REMOVE(job, link);
    free(job);
}

void loop_free(void)
{
    for (struct job *job = LIST_FIRST(&jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        free_job(job);
    }
    if (base)
        event_base_free(base);
    base = NULL;
}

void loop_abandon(const void *arg)
{
    for (struct job *job = LIST_FIRST(&jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->arg == arg)
            free_job(job);
    }
}

static void *run_job(void *arg)
{
    struct job *job = arg;
    SCRATCH;

    job->work(job->arg);
    eventfd_write(job->finished_fd, 1);
    return NULL;
}

static void on_job_finished(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct job job = *(struct job *)arg;
    SCRATCH;

    free_job(arg);
    job.done(job.arg);
}

/* Out of descriptors or threads, a job waits its turn rather than fail. */
static void start_job(void *arg)
{
    struct job *job = arg;

    job->finished_fd = eventfd(0, EFD_CLOEXEC);
    if (job->finished_fd >= 0 && !thread_start(&job->thread, run_job, job)) {
        job->finished = event_new(loop_base(), job->finished_fd, EV_READ, on_job_finished, job);
        event_add(job->finished, NULL);
        return;
    }
    if (job->finished_fd >= 0)
        close(job->finished_fd);
    timer_start(&job->retry, SECOND);
}

void loop_offload(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    struct job *job = NEW(struct job);

    *job = (struct job){.work = work, .done = done, .arg = arg, .retry = {start_job, job}};
    LIST_INSERT_HEAD(&jobs, job, link);
    start_job(job);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct timer *timer = arg;
    SCRATCH;

    timer_stop(timer);
    timer->fire(timer->arg);
}

void timer_start(struct timer *timer, int64_t delay)
{
    struct timeval wait = {0};

    if (delay > 0)
        wait = (struct timeval){delay / SECOND, delay % SECOND * 1000};
    if (!timer->event)
        timer->event = evtimer_new(loop_base(), on_timer, timer);
    evtimer_add(timer->event, &wait);
}

void timer_stop(struct timer *timer)
{
    if (timer->event)
        event_free(timer->event);
    timer->event = NULL;
}

bool timer_pending(const struct timer *timer)
{
    return timer->event != NULL;
}
