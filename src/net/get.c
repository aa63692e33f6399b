#include "net/get.h"

#include "base/text.h"

#include <curl/curl.h>

static size_t on_bytes(const char *bytes, size_t size UNUSED, size_t len, void *arg)
{
    struct http_get *get = arg;

    if (len > get->limit)
        return 0;
    get->limit -= len;
    if (get->body)
        buf_add(get->body, bytes, len);
    return get->body || get->on_bytes(get->arg, bytes, len) ? len : 0;
}

static int on_progress(void *arg, curl_off_t total, curl_off_t done, curl_off_t up_total UNUSED,
                       curl_off_t up_done UNUSED)
{
    const struct http_get *get = arg;

    return get->on_progress && !get->on_progress(get->arg, done, total);
}

bool http_get(struct http_get get, struct err *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();

    curl_easy_setopt(curl, CURLOPT_URL, get.url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "sublet/" SUBLET_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                     text_starts(get.url, "http:") ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, (long)!get.is_local);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, get.is_local ? "" : NULL);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, get.is_local ? 10L : 0L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &get);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &get);

    CURLcode result = curl_easy_perform(curl);
    long status = 0;

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    return result == CURLE_OK || err_set(err, status == 404 ? ERR_NOT_FOUND : ERR_FAILED, "%s",
                                         *detail ? detail : curl_easy_strerror(result));
}
