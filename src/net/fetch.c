#include "net/fetch.h"

#include "base/arena.h"
#include "net/loop.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEEPALIVE_IDLE_SECONDS = 30,
    KEEPALIVE_INTERVAL_SECONDS = 5,
    UNACKNOWLEDGED_MS = 45000,
    STREAMS_PER_CONNECTION = 1000,
};

struct pool_socket {
    LIST_ENTRY(pool_socket) link;
    int fd;
    ino_t inode;
    bool lost;
};

struct fetch_pool {
    CURLM *multi;
    struct timer timer, drain, nudge;
    LIST_HEAD(, pool_socket) sockets;
    TAILQ_HEAD(, fetch) ready;
    int64_t last_heard;
    unsigned losses; /* connections that did not end by our choice */
    bool multiplexed;
};

static void list_ready(struct fetch *fetch)
{
    if (!fetch->listed)
        TAILQ_INSERT_TAIL(&fetch->pool->ready, fetch, link);
    fetch->listed = true;
}

static void unlist(struct fetch *fetch)
{
    if (fetch->listed)
        TAILQ_REMOVE(&fetch->pool->ready, fetch, link);
    fetch->listed = false;
}

static void collect_finished(struct fetch_pool *pool)
{
    int left;

    for (const CURLMsg *message; (message = curl_multi_info_read(pool->multi, &left));) {
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);

        struct fetch *fetch = (struct fetch *)owner;
        if (fetch->result == CURLE_OK)
            fetch->result = message->data.result;
        fetch->finished = true;
        list_ready(fetch);
    }
}

/* One callback a round: each may stop any transfer, its own included. */
static void deliver(struct fetch_pool *pool)
{
    for (struct fetch *fetch; (fetch = TAILQ_FIRST(&pool->ready));) {
        bool has_news = fetch->has_news;
        SCRATCH;

        fetch->has_news = false;
        if (!has_news || !fetch->finished)
            unlist(fetch);
        if (has_news)
            fetch->on_data(fetch->arg);
        else
            fetch->on_done(fetch->arg, fetch->result);
    }
}

static void drive(struct fetch_pool *pool, curl_socket_t fd, int events)
{
    int running;

    curl_multi_socket_action(pool->multi, fd, events, &running);
    collect_finished(pool);
    deliver(pool);
}

static void on_socket(evutil_socket_t fd, short what, void *pool)
{
    drive(pool, fd,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *pool)
{
    drive(pool, CURL_SOCKET_TIMEOUT, 0);
}

/* libcurl 7.88 can leave HTTP/2 data in its own buffers and then wait for the socket, which holds
 * back a reply until something else arrives. So it is told to read until a round brings nothing. */
static void drain(void *arg)
{
    struct fetch_pool *pool = arg;
    struct pool_socket *entry;
    size_t count = 0;

    LIST_FOREACH (entry, &pool->sockets, link)
        count++;

    int *fds = scratch_alloc(count * sizeof *fds), *next = fds;
    LIST_FOREACH (entry, &pool->sockets, link)
        *next++ = entry->fd;
    for (size_t i = 0; i < count; i++)
        drive(pool, fds[i], CURL_CSELECT_IN);
}

static void drain_soon(struct fetch_pool *pool)
{
    if (pool->multiplexed && !timer_pending(&pool->drain))
        timer_start(&pool->drain, 0);
}

/* Having given up on one of a name's addresses, libcurl 7.88 asks for no wake-up to try the next.
 * Only this deprecated call reaches a transfer that has neither a socket nor a timer. */
static void nudge(void *arg)
{
    struct fetch_pool *pool = arg;
    int running;

    CURL_IGNORE_DEPRECATION(curl_multi_socket_all(pool->multi, &running);)
    collect_finished(pool);
    deliver(pool);
}

static int watch_socket(CURL *easy UNUSED, curl_socket_t fd, int what, void *arg, void *event)
{
    struct fetch_pool *pool = arg;
    int wanted = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    bool was_connecting = event && !(event_get_events(event) & EV_READ);

    if (was_connecting && what == CURL_POLL_REMOVE)
        timer_start(&pool->nudge, 0);
    if (event)
        event_free(event);
    event = NULL;
    if (what != CURL_POLL_REMOVE) {
        event = event_new(loop_base(), fd, (short)(wanted | EV_PERSIST), on_socket, pool);
        event_add(event, NULL);
    }
    curl_multi_assign(pool->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi UNUSED, long delay, void *arg)
{
    struct fetch_pool *pool = arg;

    if (delay < 0)
        timer_stop(&pool->timer);
    else
        timer_start(&pool->timer, delay);
    return 0;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static ino_t inode_of(int fd)
{
    struct stat status;

    return !fstat(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

/* libcurl 7.88 closes a socket that it abandons mid-handshake without calling `close_socket`, and
 * by now that descriptor may be somebody else's. */
static void forget_closed_sockets(struct fetch_pool *pool)
{
    for (struct pool_socket *entry = LIST_FIRST(&pool->sockets), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (inode_of(entry->fd) != entry->inode) {
            LIST_REMOVE(entry, link);
            free(entry);
        }
    }
}

static curl_socket_t open_socket(void *arg, curlsocktype purpose UNUSED, struct curl_sockaddr *to)
{
    struct fetch_pool *pool = arg;
    int fd = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);

    if (fd < 0)
        return CURL_SOCKET_BAD;
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, UNACKNOWLEDGED_MS);

    forget_closed_sockets(pool);

    struct pool_socket *entry = NEW(struct pool_socket);
    entry->fd = fd;
    entry->inode = inode_of(fd);
    LIST_INSERT_HEAD(&pool->sockets, entry, link);
    return fd;
}

static unsigned count_losses(struct fetch_pool *pool)
{
    struct pool_socket *entry;

    LIST_FOREACH (entry, &pool->sockets, link) {
        if (!entry->lost && poll(&(struct pollfd){entry->fd, POLLRDHUP}, 1, 0)) {
            entry->lost = true;
            pool->losses++;
        }
    }
    return pool->losses;
}

static int close_socket(void *arg, curl_socket_t fd)
{
    struct fetch_pool *pool = arg;
    struct pool_socket *entry;

    count_losses(pool);

    LIST_FOREACH (entry, &pool->sockets, link)
        if (entry->fd == fd)
            break;
    if (entry)
        LIST_REMOVE(entry, link);
    free(entry);
    return close(fd);
}

struct fetch_pool *fetch_pool_new(void)
{
    struct fetch_pool *pool = NEW(struct fetch_pool);

    curl_global_init(CURL_GLOBAL_DEFAULT);
    pool->multi = curl_multi_init();
    pool->timer = (struct timer){on_timer, pool};
    pool->drain = (struct timer){drain, pool};
    pool->nudge = (struct timer){nudge, pool};
    TAILQ_INIT(&pool->ready);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_MAX_CONCURRENT_STREAMS, (long)STREAMS_PER_CONNECTION);
    return pool;
}

void fetch_pool_free(struct fetch_pool *pool)
{
    if (!pool)
        return;
    curl_multi_cleanup(pool->multi);
    forget_closed_sockets(pool);
    curl_global_cleanup();
    timer_stop(&pool->timer);
    timer_stop(&pool->drain);
    timer_stop(&pool->nudge);
    free(pool);
}

int64_t fetch_pool_last_heard(const struct fetch_pool *pool)
{
    return pool->last_heard;
}

void fetch_pool_sever(struct fetch_pool *pool)
{
    struct pool_socket *entry;

    forget_closed_sockets(pool);
    LIST_FOREACH (entry, &pool->sockets, link)
        shutdown(entry->fd, SHUT_RDWR);
}

static size_t on_header(char *bytes UNUSED, size_t size UNUSED, size_t len, void *arg)
{
    struct fetch *fetch = arg;
    long version = 0;

    curl_easy_getinfo(fetch->easy, CURLINFO_HTTP_VERSION, &version);
    if (version && !fetch->over_http1)
        fetch->pool->multiplexed = version == CURL_HTTP_VERSION_2_0;
    fetch->pool->last_heard = clock_monotonic();
    drain_soon(fetch->pool);
    return len;
}

static size_t on_body(char *bytes, size_t size UNUSED, size_t len, void *arg)
{
    struct fetch *fetch = arg;

    fetch->pool->last_heard = clock_monotonic();
    drain_soon(fetch->pool);
    if (fetch->received.len + len > fetch->limit) {
        fetch->result = CURLE_FILESIZE_EXCEEDED;
        return CURL_WRITEFUNC_ERROR;
    }
    buf_add(&fetch->received, bytes, len);
    if (fetch->on_data) {
        fetch->has_news = true;
        list_ready(fetch);
    }
    return len;
}

/* libcurl silently repeats a request that got no reply. That is safe only if an HTTP/2 server
 * turned it away, as after a GOAWAY; we know that case by no connection having broken. */
static int before_sending(void *arg, char *remote UNUSED, char *local UNUSED,
                          int remote_port UNUSED, int local_port UNUSED)
{
    struct fetch *fetch = arg;

    if (!fetch->at_most_once)
        return CURL_PREREQFUNC_OK;

    unsigned losses = count_losses(fetch->pool);
    if (fetch->sent &&
        (!fetch->pool->multiplexed || *fetch->detail || losses != fetch->losses_when_sent))
        return CURL_PREREQFUNC_ABORT;
    fetch->sent = true;
    fetch->losses_when_sent = losses;
    return CURL_PREREQFUNC_OK;
}

void fetch_start(struct fetch *fetch, struct fetch_pool *pool, CURL *easy)
{
    fetch->pool = pool;
    fetch->easy = easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, fetch);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, fetch->detail);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, fetch);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, fetch);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, pool);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, pool);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, fetch);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    if (fetch->over_http1) {
        curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
        curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    }
    /* Or stopping a transfer would wait for its name lookup. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    if (curl_multi_add_handle(pool->multi, easy) != CURLM_OK) {
        fetch->result = CURLE_FAILED_INIT;
        fetch->finished = true;
        list_ready(fetch);
        timer_start(&pool->timer, 0);
    }
}

void fetch_stop(struct fetch *fetch)
{
    if (!fetch->pool)
        return;
    drain_soon(fetch->pool);
    curl_multi_remove_handle(fetch->pool->multi, fetch->easy);
    curl_easy_cleanup(fetch->easy);
    unlist(fetch);
    buf_free(&fetch->received);
    *fetch = (struct fetch){fetch->limit,   fetch->at_most_once, fetch->on_data,
                            fetch->on_done, fetch->arg,          fetch->over_http1};
}

int fetch_status(const struct fetch *fetch)
{
    long status = 0;

    curl_easy_getinfo(fetch->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}
