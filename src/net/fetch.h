/* libcurl transfers on the loop. Callbacks run outside libcurl and in a scratch scope, so they may
 * start and stop transfers. */
#pragma once

#include "base/buf.h"

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Transfers in one pool share its connections. */
struct fetch_pool;

/* Embedded in its owner, who fills in the first six fields. */
struct fetch {
    size_t limit;               /* of `received`; more ends it with CURLE_FILESIZE_EXCEEDED */
    bool at_most_once;          /* where libcurl would repeat it: CURLE_ABORTED_BY_CALLBACK */
    void (*on_data)(void *arg); /* optional; it may consume `received` */
    void (*on_done)(void *arg, CURLcode result);
    void *arg;
    bool over_http1; /* and on a connection of its own */

    CURL *easy;
    struct buf received;
    char detail[CURL_ERROR_SIZE]; /* of a failure, or "" */

    struct fetch_pool *pool;
    TAILQ_ENTRY(fetch) link;
    CURLcode result;
    unsigned losses_when_sent;
    bool sent, listed, has_news, finished;
};

struct fetch_pool *fetch_pool_new(void);
/* Once all of its transfers are stopped, and not from a callback. */
void fetch_pool_free(struct fetch_pool *pool);
/* When a header or data last arrived, by clock_monotonic. */
int64_t fetch_pool_last_heard(const struct fetch_pool *pool);
/* Shuts its sockets down, so that none is used again. */
void fetch_pool_sever(struct fetch_pool *pool);

/* Takes over `easy`. No callback runs before it returns. */
void fetch_start(struct fetch *fetch, struct fetch_pool *pool, CURL *easy);
/* Frees what it holds, also after `on_done`. No callback follows, and it can be started again. */
void fetch_stop(struct fetch *fetch);
/* 0 until the reply's header has come. */
int fetch_status(const struct fetch *fetch);
