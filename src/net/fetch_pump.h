/* Offers a connection that libcurl made with CURLOPT_CONNECT_ONLY as an ordinary bufferevent.
 * libcurl does not hand over its TLS state, so the bytes pass through a socket pair, which also
 * carries back-pressure and closing in both directions. */
#pragma once

#include "base/err.h"

#include <curl/curl.h>
#include <event2/bufferevent.h>

struct fetch_pump;

/* Borrows `easy`. `*bytes` is the caller's. `on_closed` is called once that is closed, and must
 * free the pump. */
struct fetch_pump *fetch_pump_new(CURL *easy, struct bufferevent **bytes,
                                  void (*on_closed)(void *arg), void *arg, struct err *err);
/* NULL is fine. */
void fetch_pump_free(struct fetch_pump *pump);
