/* What the gate reads: a client's HTTP/1.1 and HTTP/2, tokens, Leases and a watch's events. */
#include "base/clock.h"
#include "fuzz/fuzz.h"
#include "gate/credential.h"
#include "gate/http/http1.h"
#include "gate/http/protocol.h"
#include "gate/lease_watch.h"
#include "gate/precedents.h"
#include "net/jwt.h"
#include "net/loop.h"
#include "store/db.h"

#include <string.h>

/* The Lease "l", as the store holds it. */
static const char stored[] = "k8s\0\n\x1f\n\x16"
                             "coordination.k8s.io/v1\x12\x05Lease\x12\x12\n\x0b\n\x01lZ\x06\n\x01"
                             "a\x12\x01"
                             "b\x12\x03\n\x01"
                             "a";
static const struct lease known = {{stored, sizeof stored - 1}, 7};

/* What a watch of Leases is told of a change must read as whole events, up to that revision. */
static void follow_leases(const struct lease_watch *leases, struct span value)
{
    Etcd__KeyValue before = {.version = 1, .value = {known.value.len, (uint8_t *)stored}};
    Etcd__KeyValue after = {.key = bytes_of("/leases/n/l"),
                            .mod_revision = 2,
                            .version = 2,
                            .value = {value.len, (uint8_t *)value.start}};
    Etcd__Event event = {.kv = &after, .prev_kv = &before}, *events = &event;
    struct evbuffer *told = evbuffer_new(), *passed = evbuffer_new();
    struct watch *reader = watch_new(&(struct request_info){.revision = 1}, &(struct message){0});
    struct watch watch = {1, 1};
    struct changes changes;

    changes_start(&changes, "", 1);
    changes_take(&changes, &(struct db_history){&events, 1, 2, 2}, 2, 0);
    lease_watch_follow(leases, &changes, &watch, told);
    REQUIRE(lease_watch_can_follow(leases, &changes, 1) == (watch.position == 2));
    reader->is_protobuf = leases->format == LEASE_PROTOBUF;
    watch_pass(reader, &changes, (struct scope){"leases"}, told, passed);
    REQUIRE(reader->told == watch.told && !evbuffer_get_length(reader->partial));
    changes_free(&changes);
    watch_free(reader);
    evbuffer_free(told);
    evbuffer_free(passed);
}

/* What is passed on must read as one request, from the certificate's user and no other. */
static void check_forwarded(const struct message *request)
{
    const struct client_certificate certificate = {true, "ann", "00", "X-Remote-User: ann\r\n", 9};
    const char *rest = credential_forward(&certificate, request, request->target.data, "", 0);
    const char *first = text_next(&rest, '\n');
    int users = 0;

    REQUIRE(text_ends(first, " HTTP/1.1\r"));
    REQUIRE(strchr(strchr(first, ' ') + 1, ' ') == strrchr(first, ' '));
    for (const char *line; (line = text_next(&rest, '\n'));) {
        const char *name = text_lower(scratch_strndup(line, strcspn(line, ": \t\r")));

        REQUIRE(*name && line[strlen(name)] == ':');
        REQUIRE(strchr(line, '\r') == line + strlen(line) - 1);
        REQUIRE(!text_among(name, "content-length transfer-encoding connection upgrade"));
        users += text_starts(name, "x-remote-");
    }
    REQUIRE(users == 1);
}

static void open_watch(const struct request_info *info, const struct message *request)
{
    struct watch *watch = watch_new(info, request);
    struct changes changes;

    changes_start(&changes, "", 1);
    REQUIRE(!strpbrk(watch_open(watch, info, &changes, info->timeout), " \r\n#"));
    watch_read_head(watch, request);
    changes_free(&changes);
    watch_free(watch);
}

static void on_exchange(void *arg UNUSED, struct exchange *exchange)
{
    const struct request_info info = request_info(&exchange->request);
    const struct lease_watch *leases = lease_watch_of(&info, &exchange->request);
    const struct credential credential =
        credential_of(&(struct client_certificate){0}, &exchange->request, "own", 0);

    REQUIRE(!info.kind || !strpbrk(info.path, "%?#"));
    if (info.kind)
        precedent_key(&credential, &info, &exchange->request);
    if (leases)
        follow_leases(leases, known.value);
    check_forwarded(&exchange->request);
    if (info.kind == REQUEST_WATCH)
        open_watch(&info, &exchange->request);
    else
        message_reply(&exchange->reply, 200, "ok", 2);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *arg UNUSED)
{
}

static void serve(const struct protocol *protocol, struct span bytes)
{
    struct protocol_link link = {bufferevent_socket_new(loop_base(), -1, 0),
                                 event_new(loop_base(), -1, 0, on_due, NULL), on_exchange};
    struct evbuffer *input = bufferevent_get_input(link.stream);
    void *server = protocol->start(&link);

    bufferevent_disable(link.stream, EV_WRITE);
    evbuffer_unfreeze(input, false);
    for (size_t at = 0, len; at < bytes.len; at += len) {
        len = bytes.len - at < 61 ? bytes.len - at : 61;
        evbuffer_add(input, bytes.start + at, len);
        if (protocol->advance(server) >= PROTOCOL_CLOSING)
            break;
    }
    protocol->free(server);
    event_free(link.due);
    bufferevent_free(link.stream);
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
}

static void read_reply(struct span bytes)
{
    struct evbuffer *input = evbuffer_new();
    struct http1_reader reader;
    struct message reply;

    message_init(&reply);
    http1_reader_start(&reader, HTTP_RESPONSE, &reply);
    evbuffer_add(input, bytes.start, bytes.len);
    http1_read(&reader, input);
    http1_read_end(&reader);
    REQUIRE(reply.is_complete != reply.is_broken);
    http1_reader_free(&reader);
    message_free(&reply);
    evbuffer_free(input);
}

/* A stored Lease that can be read is renewed by its own reading, in either format. */
static void read_lease(struct span bytes)
{
    const struct lease lease = {bytes, 7};

    for (enum lease_format format = LEASE_JSON; format <= LEASE_PROTOBUF; format++) {
        AUTO_BUF struct buf body = {0}, value = {0}, again = {0};

        lease_renew(lease, format, bytes, &again);
        if (lease_encode(lease, format, &body) &&
            lease_renew(lease, format, (struct span){body.data, body.len}, &value))
            REQUIRE(value.len > LEASE_MAX_SIZE ||
                    lease_encode((struct lease){{value.data, value.len}, 8}, format, &again));
    }
}

/* A renewal changes nothing that a watcher of metadata could see. */
static void renew_lease(struct span body)
{
    REQUIRE(lease_metadata(known));
    for (enum lease_format format = LEASE_JSON; format <= LEASE_PROTOBUF; format++) {
        AUTO_BUF struct buf value = {0};

        if (lease_renew(known, format, body, &value))
            REQUIRE(json_equal(lease_metadata((struct lease){{value.data, value.len}, 7}),
                               lease_metadata(known)));
        follow_leases(
            &(struct lease_watch){format, body.len % 2, NULL, json_object(), json_object()}, body);
    }
}

/* Encoded here, since a mutation of base64 is seldom JSON. */
static void read_claims(struct span claims)
{
    struct message request;
    struct changes changes;

    message_init(&request);
    message_add(&request, "Authorization",
                scratch_printf("Bearer a.%s.c", jwt_base64url(claims.start, claims.len)));

    const struct credential credential =
        credential_of(&(struct client_certificate){0}, &request, "own", 0);
    REQUIRE(credential.is_service_account || !credential.is_local);
    changes_start(&changes, "", 1);
    precedent_earliest(&changes, &credential, &(struct request_info){REQUEST_HEALTH});
    changes_free(&changes);
    message_free(&request);
}

static void pass_events(struct span bytes, bool is_protobuf)
{
    struct watch *watch = watch_new(&(struct request_info){.revision = 1, .wants_bookmarks = true},
                                    &(struct message){0});
    struct evbuffer *from = evbuffer_new(), *to = evbuffer_new();
    struct changes changes;

    changes_start(&changes, "", 1);
    watch->is_protobuf = is_protobuf;
    for (int half = 0; half < 2; half++) {
        evbuffer_add(from, bytes.start + half * (bytes.len / 2), (bytes.len + half) / 2);
        watch_pass(watch, &changes, (struct scope){"pods"}, from, to);
    }
    REQUIRE(evbuffer_get_length(to) + evbuffer_get_length(watch->partial) == bytes.len);
    changes_free(&changes);
    watch_free(watch);
    evbuffer_free(from);
    evbuffer_free(to);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    const struct span input = {(const char *)bytes, len};

    serve(&serve_http1, input);
    serve(&serve_http2, input);
    read_reply(input);
    read_lease(input);
    renew_lease(input);
    read_claims(input);
    pass_events(input, false);
    pass_events(input, true);
    return 0;
}
