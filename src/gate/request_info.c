#include "gate/request_info.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/lease.h"

#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

enum {
    MAX_TARGET = 8192,
    MAX_SEGMENTS = 7,
    MAX_TIMEOUT_SECONDS = 1 << 30,
};

static const struct {
    const char *verb;
    const char *parameters; /* that are kept as they are */
} kinds[] = {
    [REQUEST_HEALTH] = {"get", "verbose"},
    [REQUEST_DISCOVERY] = {"get", ""},
    [REQUEST_METRICS] = {"get", ""},
    [REQUEST_LEASE_READ] = {"get", ""},
    [REQUEST_LEASE_WRITE] = {"update", "fieldManager fieldValidation"},
    [REQUEST_WATCH] = {"watch", "labelSelector fieldSelector includeObject"},
};

/* 0 unless each is a plain name. A final slash is allowed, and counts for nothing. */
static size_t split_path(const char *path, const char **segments)
{
    size_t count = 0;

    if (*path != '/' || strstr(path, "//"))
        return 0;
    for (const char *each; (each = text_next(&path, '/')); segments[count++] = each)
        if (count == MAX_SEGMENTS || *each == '.' || each[strspn(each, NAME_LETTERS)])
            return 0;
    return count;
}

static enum request_kind read_resource(struct request_info *info, const char **rest, size_t count,
                                       bool is_put)
{
    if (count >= 3 && text_eq(rest[0], "namespaces")) {
        info->namespace = rest[1];
        rest += 2;
        count -= 2;
    }
    info->plural = rest[0];
    if (text_among(info->plural, "watch proxy status finalize"))
        return REQUEST_OTHER;
    if (count == 1)
        return REQUEST_WATCH;
    info->name = rest[1];
    if (count == 2 && info->namespace && text_eq(info->group, "coordination.k8s.io") &&
        text_eq(info->version, "v1") && text_eq(info->plural, "leases"))
        return is_put ? REQUEST_LEASE_WRITE : REQUEST_LEASE_READ;
    return REQUEST_OTHER;
}

static enum request_kind read_path(struct request_info *info, bool is_put)
{
    const char *segments[MAX_SEGMENTS];
    size_t count = split_path(info->path, segments);

    if (!count)
        return REQUEST_OTHER;
    if (count == 1 && text_eq(segments[0], "metrics"))
        return REQUEST_METRICS;
    if (count <= 2 && text_among(segments[0], "healthz livez readyz version"))
        return REQUEST_HEALTH;
    if (!text_among(segments[0], "api apis"))
        return REQUEST_OTHER;

    size_t prefix = text_eq(segments[0], "api") ? 2 : 3;
    if (count >= prefix) {
        info->group = prefix == 2 ? "" : segments[1];
        info->version = segments[prefix - 1];
    }
    return count <= prefix ? REQUEST_DISCOVERY
                           : read_resource(info, segments + prefix, count - prefix, is_put);
}

static bool is_true(const char *value)
{
    return text_among(value, "true True 1");
}

static bool is_number(const char *value, int64_t *number)
{
    return !value[strspn(value, "0123456789")] && text_to_int(value, number);
}

static bool read_watch_parameter(struct request_info *info, const char *name, const char *value)
{
    int64_t seconds;

    if (text_eq(name, "watch"))
        return is_true(value);
    if (text_eq(name, "allowWatchBookmarks"))
        return (info->wants_bookmarks = is_true(value)) || text_among(value, "false False 0");
    if (text_eq(name, "timeoutSeconds")) {
        if (!is_number(value, &seconds) || seconds > MAX_TIMEOUT_SECONDS)
            return false;
        info->timeout = seconds * SECOND;
        return true;
    }
    info->start = scratch_printf("%s&%s=%s", info->start, name, value);
    if (text_eq(name, "resourceVersion"))
        return !*value || is_number(value, &info->revision);
    return text_among(name, "resourceVersionMatch sendInitialEvents");
}

static bool read_query(struct request_info *info, const char *query)
{
    const char *seen = "";

    if (strpbrk(query, ";#"))
        return false;
    for (const char *pair; (pair = text_next(&query, '&'));) {
        size_t len = strcspn(pair, "=");
        const char *name = scratch_strndup(pair, len), *value = pair + len + (pair[len] == '=');
        int64_t duration;

        if (!len || text_among(name, seen))
            return false;
        seen = scratch_printf("%s %s", name, seen);
        if (text_among(name, kinds[info->kind].parameters))
            info->query = scratch_printf("%s&%s", info->query, pair);
        else if (text_eq(name, "timeout")
                     ? !clock_parse_duration(value, &duration)
                     : info->kind != REQUEST_WATCH || !read_watch_parameter(info, name, value))
            return false;
    }
    if (text_among("sendInitialEvents", seen) || text_among("resourceVersionMatch", seen))
        info->revision = 0;
    return info->kind != REQUEST_WATCH || text_among("watch", seen);
}

struct request_info request_info(const struct message *request)
{
    const char *target = buf_str(&request->target), *query = strchrnul(target, '?');
    bool is_put = text_eq(request->method.data, "PUT");
    struct request_info info = {.query = "", .start = ""};

    if (request->is_upgrade || request->target.len > MAX_TARGET ||
        message_header(request, "content-encoding") ||
        (is_put ? request->length <= 0 || request->length > LEASE_MAX_SIZE
                : !text_eq(request->method.data, "GET") || request->length))
        return (struct request_info){REQUEST_OTHER};
    info.path = scratch_strndup(target, query - target);
    info.kind = read_path(&info, is_put);
    if (!info.kind || is_put != (info.kind == REQUEST_LEASE_WRITE) ||
        !read_query(&info, query + (*query == '?')))
        return (struct request_info){REQUEST_OTHER};
    info.verb = kinds[info.kind].verb;
    return info;
}
