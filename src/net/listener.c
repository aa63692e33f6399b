#include "net/listener.h"

#include "base/arena.h"
#include "net/loop.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct listener {
    struct event *readable;
    struct timer retry;
    bool paused;
    void (*on_accept)(void *arg, int client);
    void *arg;
};

static void update(void *arg)
{
    struct listener *listener = arg;

    if (listener->paused || timer_pending(&listener->retry))
        event_del(listener->readable);
    else
        event_add(listener->readable, NULL);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct listener *listener = arg;
    int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    SCRATCH;

    if (client >= 0) {
        listener->on_accept(listener->arg, client);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        timer_start(&listener->retry, SECOND / 10);
        update(listener);
    }
}

struct listener *listener_new(int fd, void (*on_accept)(void *arg, int client), void *arg)
{
    struct listener *listener = NEW(struct listener);

    *listener = (struct listener){
        .readable = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_readable, listener),
        .retry = {update, listener},
        .on_accept = on_accept,
        .arg = arg,
    };
    update(listener);
    return listener;
}

void listener_pause(struct listener *listener, bool paused)
{
    listener->paused = paused;
    update(listener);
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    timer_stop(&listener->retry);
    loop_close(&listener->readable);
    free(listener);
}
