#include "gate/precedents.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/int.h"
#include "base/text.h"

#include <string.h>

/* The API server remembers a token's review for ten seconds. */
#define SETTLING (12 * SECOND)

enum {
    MAX_COUNT = 4096,
    MAX_BYTES = 1 << 20,
};

#define REPEATED_HEADERS                                                                           \
    "cache-control content-encoding content-type etag vary warning x-content-type-options"
#define KEYED_HEADERS "accept accept-encoding content-type if-none-match"

void precedents_start(struct precedents *precedents)
{
    *precedents = (struct precedents){0};
    TAILQ_INIT(&precedents->by_use);
}

static void drop(struct precedents *precedents, struct precedent *precedent)
{
    TAILQ_REMOVE(&precedents->by_use, precedent, link);
    map_remove(&precedents->by_key, precedent->key);
    precedents->bytes -= precedent->headers.len + precedent->body.len;
    buf_free(&precedent->headers);
    buf_free(&precedent->body);
    free(precedent);
}

void precedents_remove(struct precedents *precedents, const char *key)
{
    struct precedent *precedent = map_get(&precedents->by_key, key);

    if (precedent)
        drop(precedents, precedent);
}

void precedents_clear(struct precedents *precedents)
{
    MAP_EACH (slot, &precedents->by_key)
        drop(precedents, slot->value);
    map_clear(&precedents->by_key, NULL);
}

static bool is_keyed(const char *header)
{
    return text_among(header, KEYED_HEADERS);
}

const char *precedent_key(const struct credential *credential, const struct request_info *info,
                          const struct message *request)
{
    AUTO_BUF struct buf all = {0};

    buf_printf(&all, "%s %s %s?%s\n", credential->id, info->verb, info->path, info->query);
    message_list_headers(request, is_keyed, &all);
    return digest_sha256(all.data);
}

struct precedent *precedents_find(struct precedents *precedents, const char *key)
{
    struct precedent *precedent = map_get(&precedents->by_key, key);

    if (precedent) {
        TAILQ_REMOVE(&precedents->by_use, precedent, link);
        TAILQ_INSERT_TAIL(&precedents->by_use, precedent, link);
    }
    return precedent;
}

/* For want of bytes, those with a body go: the small ones are a leader's and its watches'. */
static void make_room(struct precedents *precedents)
{
    for (struct precedent *each = TAILQ_FIRST(&precedents->by_use), *next;
         each && (precedents->by_key.count > MAX_COUNT || precedents->bytes > MAX_BYTES);
         each = next) {
        next = TAILQ_NEXT(each, link);
        if (precedents->by_key.count > MAX_COUNT || each->body.len)
            drop(precedents, each);
    }
}

void precedents_add(struct precedents *precedents, const char *key, int64_t asked_at,
                    const struct message *reply, struct buf *body)
{
    struct precedent *precedent = NEW_WITH(struct precedent, .asked_at = asked_at, reply->status);
    struct message kept = {0};

    MESSAGE_EACH_HEADER (name, value, reply)
        if (text_among(text_lower(name), REPEATED_HEADERS))
            message_add(&kept, name, value);
    precedent->headers = kept.headers;
    if (body && body->len) {
        precedent->body =
            (struct buf){xrealloc(body->data, body->len + 1), body->len, body->len + 1};
        *body = (struct buf){0};
    }
    precedents_remove(precedents, key);

    struct map_entry *slot = map_entry(&precedents->by_key, key);
    slot->value = precedent;
    precedent->key = slot->key;
    precedents->bytes += precedent->headers.len + precedent->body.len;
    TAILQ_INSERT_TAIL(&precedents->by_use, precedent, link);
    make_room(precedents);
}

static int64_t last_change(const struct changes *changes, const char *plurals,
                           const char *namespace)
{
    int64_t last = INT64_MIN;

    for (const char *plural; (plural = text_next(&plurals, ' '));)
        last = int_max(last, changes_last_time(changes, (struct scope){plural, namespace}));
    return last;
}

int64_t precedent_earliest(const struct changes *changes, const struct credential *credential,
                           const struct request_info *info)
{
    /* A Role in any namespace may grant the right to impersonate its accounts. */
    bool is_confined = info->namespace && !credential->impersonates;
    int64_t last =
        int_max(last_change(changes, "clusterroles clusterrolebindings", NULL),
                last_change(changes, "roles rolebindings", is_confined ? info->namespace : NULL));

    for (const struct credential_object *each = credential->objects; each->name; each++)
        last = int_max(last, changes_last_time(changes, each->scope));
    if (info->kind == REQUEST_DISCOVERY || info->kind == REQUEST_WATCH)
        last = int_max(last, last_change(changes, "customresourcedefinitions", NULL));
    if (info->kind == REQUEST_DISCOVERY || info->plural)
        last = int_max(last, last_change(changes, "apiservices", NULL));
    /* Admission refuses a write to a namespace that is gone, even if the Lease was left behind. */
    if (info->kind == REQUEST_LEASE_WRITE)
        last = int_max(
            last, last_change(changes,
                              "mutatingwebhookconfigurations validatingwebhookconfigurations "
                              "mutatingadmissionpolicies validatingadmissionpolicies namespaces",
                              NULL));
    return last + SETTLING;
}
