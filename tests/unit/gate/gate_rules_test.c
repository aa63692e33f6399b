/* What the gate makes of a request, a token, a Lease and a policy. */
#include "admission/rules.h"
#include "base/clock.h"
#include "gate/audit_policy.h"
#include "gate/envelope.h"
#include "gate/http/http1.h"
#include "gate/leaders.h"
#include "gate/lease_watch.h"
#include "gate/positions.h"
#include "gate/precedents.h"
#include "net/grpc.h"
#include "net/jwt.h"
#include "store/db.h"
#include "support/expect.h"

#include <string.h>

#define LEASE "/apis/coordination.k8s.io/v1/namespaces/n/leases/l"
#define AUTO_MESSAGE __attribute__((cleanup(message_free)))
#define AUTO_CHANGES __attribute__((cleanup(changes_free)))

static struct message parse(const char *line, const char *headers)
{
    struct evbuffer *input = evbuffer_new();
    struct http1_reader reader;
    struct message request;

    message_init(&request);
    http1_reader_start(&reader, HTTP_REQUEST, &request);
    evbuffer_add_printf(input, "%s HTTP/1.1\r\n%s\r\n", line, headers);
    assert_true(http1_read(&reader, input));
    evbuffer_free(input);
    return request;
}

static struct request_info info_of(const char *line)
{
    AUTO_MESSAGE struct message request =
        parse(line, text_starts(line, "PUT") ? "Content-Length: 9\r\n" : "");

    return request_info(&request);
}

static void only_plain_requests_are_routine(void **state UNUSED)
{
    static const struct {
        const char *line;
        enum request_kind kind;
        int64_t revision;
    } rows[] = {
        {"GET /readyz?verbose", REQUEST_HEALTH},
        {"GET /version/?timeout=32s", REQUEST_HEALTH},
        {"GET /metrics", REQUEST_METRICS},
        {"GET /apis", REQUEST_DISCOVERY},
        {"GET /apis/apps/v1", REQUEST_DISCOVERY},
        {"GET " LEASE "?timeout=5s", REQUEST_LEASE_READ},
        {"PUT " LEASE, REQUEST_LEASE_WRITE},
        {"GET /api/v1/pods?watch=true&resourceVersion=7", REQUEST_WATCH, 7},
        {"GET /api/v1/namespaces?watch=1&resourceVersion=0", REQUEST_WATCH},
        {"GET /api/v1/pods?watch=1&resourceVersion=7&sendInitialEvents=true", REQUEST_WATCH},
        {"GET /api/v1/pods"},
        {"GET /api/v1/pods?watch=false"},
        {"GET /api/v1/pods?watch=1&resourceVersion=7&resourceVersion=3"},
        {"GET /api/v1/pods?watch=1&resource%56ersion=3&resourceVersion=7"},
        {"GET /api/v1/pods?watch=1&labelSelector=a;resourceVersion=3"},
        {"GET /api/v1/pods?watch=1&resourceVersion=-7"},
        {"GET /api/v1/namespaces/n?watch=1"},
        {"GET /api/v1/namespaces/n/status?watch=1"},
        {"GET /api/v1/watch/pods"},
        {"GET /healthz/../api/v1/secrets"},
        {"GET //healthz"},
        {"GET /%68ealthz"},
        {"HEAD /healthz"},
        {"PUT /healthz"},
        {"PUT " LEASE "?dryRun=All"},
        {"PUT " LEASE "/status"},
        {"DELETE " LEASE},
        {"GET " LEASE "?watch=1"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct request_info info = info_of(rows[i].line);

        if (info.kind != rows[i].kind || info.revision != rows[i].revision)
            fail_msg("%s: kind %d", rows[i].line, info.kind);
    }
}

static const char *bearer(const char *claims)
{
    const char *text = js_dump(J("%s", claims));

    return scratch_printf("Authorization: Bearer aa.%s.cc\r\n", jwt_base64url(text, strlen(text)));
}

static struct credential credential(const char *headers)
{
    AUTO_MESSAGE struct message request = parse("GET /", headers);

    return credential_of(&(struct client_certificate){0}, &request, "own", 100 * SECOND);
}

#define BOUND(exp)                                                                                 \
    "{'iss':'own','sub':'s','exp':" exp ",'kubernetes.io':{'namespace':'n',"                       \
    "'serviceaccount':{'name':'a'},'pod':{'name':'p'}}}"

static void only_the_tenants_own_tokens_can_have_precedents(void **state UNUSED)
{
    assert_true(credential(bearer(BOUND("101"))).is_local);
    assert_false(credential(bearer(BOUND("100"))).is_local);
    assert_false(credential(bearer("{'iss':'provider','exp':101}")).is_local);
    assert_false(credential(text_replace(bearer(BOUND("101")), "aa.", "{.")).is_local);
    assert_false(credential(text_replace(bearer(BOUND("101")), ".cc", ".cc.dd")).is_local);
    assert_false(credential("Authorization: Bearer opaque\r\n").is_local);
    assert_true(credential("").is_local);
    assert_string_not_equal(credential("").id, credential("Impersonate-Group: a\r\n").id);
}

static const char *key_with(const char *headers)
{
    AUTO_MESSAGE struct message request = parse("GET /metrics", headers);
    const struct credential own = credential(headers);
    const struct request_info info = request_info(&request);

    return precedent_key(&own, &info, &request);
}

static void only_the_order_of_headers_of_one_name_makes_another_request(void **state UNUSED)
{
#define ACCEPT "Accept: a\r\n"
#define GZIP "accept-encoding: gzip\r\n"
#define ANN "Impersonate-User: ann\r\n"
#define BOB "Impersonate-User: bob\r\n"
#define GROUP "Impersonate-Group: g\r\n"
    assert_string_equal(key_with(ACCEPT GZIP ANN GROUP), key_with(GROUP GZIP ANN ACCEPT));
    assert_string_not_equal(key_with(ANN BOB), key_with(BOB ANN));
    assert_string_not_equal(key_with(ACCEPT GZIP), key_with(ACCEPT));
    assert_string_not_equal(key_with("Content-Type: a\r\n"), key_with("Content-Type: b\r\n"));
}

static void cookies_are_joined_and_forged_identities_dropped(void **state UNUSED)
{
    AUTO_MESSAGE struct message request =
        parse("GET /", "Host: h\r\ncookie: a=1\r\nX-Remote-User: admin\r\ncookie: b=2\r\n");

    expect_text("head", credential_forward(&(struct client_certificate){0}, &request, "/", "", 0),
                "GET / HTTP/1.1\r\nHost: h\r\nCookie: a=1; b=2\r\n");
}

static void commit(struct changes *changes, const char *key, int64_t now)
{
    int64_t revision = changes->revision + 1;
    Etcd__KeyValue kv = {.key = bytes_of(key), .mod_revision = revision, .version = 1};
    Etcd__Event event = {.kv = &kv}, *events = &event;

    changes_take(changes, &(struct db_history){&events, 1, revision, revision}, revision, now);
}

static void a_precedent_ends_with_what_it_rests_on(void **state UNUSED)
{
    static const struct {
        const char *key, *line;
        bool ends;
    } rows[] = {
        {"/r/clusterroles/x", "GET /version", true},
        {"/r/clusterrolebindings/x", "GET " LEASE, true},
        {"/r/roles/n/x", "GET " LEASE, true},
        {"/r/rolebindings/n/x", "GET /api/v1/namespaces/n/pods?watch=1", true},
        {"/r/rolebindings/other/x", "GET " LEASE, false},
        {"/r/serviceaccounts/n/a", "GET /healthz", true},
        {"/r/pods/n/p", "GET /healthz", true},
        {"/r/pods/other/p", "GET /healthz", false},
        {"/r/configmaps/n/p", "GET /healthz", false},
        {"/r/apiextensions.k8s.io/customresourcedefinitions/a.b.c", "GET /apis", true},
        {"/r/apiregistration.k8s.io/apiservices/v1.b.c", "GET /apis", true},
        {"/r/validatingwebhookconfigurations/x", "PUT " LEASE, true},
        {"/r/validatingadmissionpolicies/x", "PUT " LEASE, true},
        {"/r/validatingadmissionpolicies/x", "GET " LEASE, false},
        {"/r/namespaces/n", "PUT " LEASE, true},
        {"/r/leases/n/l", "PUT " LEASE, false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_CHANGES struct changes changes;
        struct credential own = credential(bearer(BOUND("101")));
        struct request_info info = info_of(rows[i].line);

        changes_start(&changes, "/r", 1);
        commit(&changes, rows[i].key, HOUR);
        if ((precedent_earliest(&changes, &own, &info) > HOUR + 10 * SECOND) != rows[i].ends)
            fail_msg("%s, %s", rows[i].key, rows[i].line);
    }
}

static void each_kind_is_known_by_its_key(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"/r/minions/a.b", "nodes"},
        {"/r/controllers/n/a", "replicationcontrollers", "n"},
        {"/r/ingress/n/a", "ingresses", "n"},
        {"/r/ingressclasses/a", "ingressclasses"},
        {"/r/services/specs/n/a", "services", "n"},
        {"/r/services/endpoints/n/a", "endpoints", "n"},
        {"/r/example.com/widgets/n/a", "widgets", "n"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_CHANGES struct changes changes;

        changes_start(&changes, "/r", 5);
        commit(&changes, rows[i][0], 0);
        assert_false(changes_none_since(&changes, (struct scope){rows[i][1]}, 5));
        assert_false(changes_none_since(&changes, (struct scope){rows[i][1], rows[i][2]}, 5));
        assert_true(changes_none_since(&changes, (struct scope){rows[i][1], "other"}, 5));
        assert_false(changes_none_since(&changes, (struct scope){"pods"}, 4));
        assert_false(changes_none_since(&changes, (struct scope){"pods"}, 7));
    }
}

/* Even when commits go unseen, as those of more than a megabyte do. */
static void a_watch_never_resumes_past_a_change(void **state UNUSED)
{
    enum {
        LAST = 120
    };

    EACH_SEED (seed, 1, 200) {
        SCRATCH;
        AUTO_CHANGES struct changes changes;
        uint64_t random = seed;
        bool is_pod[LAST + 1] = {0};

        changes_start(&changes, "/r", 1);
        for (int64_t revision = 2; revision <= LAST; revision++) {
            is_pod[revision] = !seeded_below(&random, 6);
            if (!seeded_below(&random, 9))
                changes_end_run(&changes);
            if (seeded_below(&random, 40))
                commit(&changes, is_pod[revision] ? "/r/pods/n/a" : "/r/pods/other/a", 0);
            else
                changes_take(&changes, &(struct db_history){.from = revision}, revision, 0);

            int64_t from = 1 + seeded_below(&random, revision);
            int64_t until = changes_same_until(&changes, (struct scope){"pods", "n"}, from);
            assert_in_range(until, from, revision);
            while (from < until)
                assert_false(is_pod[++from]);
        }
    }
}

static void a_change_during_a_wake_is_not_skipped_and_needs_no_list(void **state UNUSED)
{
    AUTO_CHANGES struct changes changes;
    const struct scope pods = {"pods"};

    changes_start(&changes, "/r", 1);
    commit(&changes, "/r/pods/n/a", 0); /* 2 */
    changes_end_run(&changes);
    commit(&changes, "/r/leases/n/a", 0);
    commit(&changes, "/r/leases/n/a", 0);
    assert_int_equal(changes_same_until(&changes, pods, 2), 4);
    commit(&changes, "/r/pods/n/a", 0);
    commit(&changes, "/r/pods/n/a", 0);
    assert_int_equal(changes_same_until(&changes, pods, 2), 4);
    assert_int_equal(changes_same_until(&changes, pods, 1), 1);
}

#define EVENT(type, version)                                                                       \
    "{\"type\":\"" type "\",\"object\":{\"metadata\":{\"resourceVersion\":\"" version "\"}}}\n"
#define EXPIRED "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n"

static void a_watch_passes_whole_events_and_knows_its_place(void **state UNUSED)
{
    static const struct {
        const char *query, *accept, *asks, *comes, *passes;
        int64_t position;
    } rows[] = {
        {"resourceVersion=5", "*/*", "resourceVersion=6&allowWatchBookmarks=true",
         EVENT("ADDED", "7") EVENT("BOOKMARK", "8") "{\"type\"", EVENT("ADDED", "7"), 8},
        {"resourceVersion=5&allowWatchBookmarks=true", "*/*",
         "resourceVersion=6&allowWatchBookmarks=true", EVENT("BOOKMARK", "8"),
         EVENT("BOOKMARK", "8"), 8},
        {"resourceVersion=0", "*/*", "resourceVersion=0&allowWatchBookmarks=true",
         EVENT("ADDED", "4") EVENT("ADDED", "2"), EVENT("ADDED", "4") EVENT("ADDED", "2"), 0},
        {"resourceVersion=4", "*/*", "resourceVersion=4&allowWatchBookmarks=true", EXPIRED,
         EXPIRED},
        {"resourceVersion=5", "application/cbor", "resourceVersion=6", "", "", 6},
        {"resourceVersion=5", "application/json;as=Table", "resourceVersion=6", "", "", 6},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_CHANGES struct changes changes;
        AUTO_MESSAGE struct message request =
            parse(scratch_printf("GET /api/v1/pods?watch=1&%s", rows[i].query),
                  scratch_printf("Accept: %s\r\n", rows[i].accept));
        struct request_info info = request_info(&request);
        struct watch *watch = watch_new(&info, &request);
        struct evbuffer *from = evbuffer_new(), *to = evbuffer_new();

        changes_start(&changes, "/r", 5);
        commit(&changes, "/r/leases/n/a", 0);
        expect_text(rows[i].query, watch_open(watch, &info, &changes, 0),
                    scratch_printf("/api/v1/pods?watch=true&%s", rows[i].asks));
        for (const char *byte = rows[i].comes; *byte; byte++) {
            evbuffer_add(from, byte, 1);
            assert_int_equal(watch_pass(watch, &changes, (struct scope){"pods"}, from, to),
                             WATCH_GOING);
        }
        evbuffer_add(to, "", 1);
        expect_text(rows[i].query, (const char *)evbuffer_pullup(to, -1), rows[i].passes);
        assert_int_equal(watch->position, rows[i].position);
        evbuffer_free(from);
        evbuffer_free(to);
        watch_free(watch);
    }
}

static struct lease stored_lease(void)
{
    Kube__Lease *lease = grpc_message(&kube__lease__descriptor);
    Kube__Envelope *envelope = grpc_message(&kube__envelope__descriptor);
    AUTO_BUF struct buf value = {0};

    envelope->has_raw = true;
    envelope->type = grpc_message(&kube__type__descriptor);
    envelope->type->api_version = "coordination.k8s.io/v1";
    envelope->type->kind = "Lease";
    lease->metadata = grpc_message(&kube__metadata__descriptor);
    lease->metadata->has_name = true;
    lease->metadata->name = bytes_of("l");
    lease->spec = grpc_message(&kube__lease_spec__descriptor);
    lease->spec->has_holderidentity = lease->spec->has_leasetransitions = true;
    lease->spec->holderidentity = bytes_of("a");
    envelope_close(envelope, &lease->base, &value);
    return (struct lease){{buf_scratch(&value), value.len}, 7};
}

static json_t *as_json(struct lease lease)
{
    AUTO_BUF struct buf body = {0};

    assert_true(lease_encode(lease, LEASE_JSON, &body));
    return js_parse(body.data, body.len, NULL);
}

static void a_write_is_a_renewal_only_if_it_changes_nothing_else(void **state UNUSED)
{
    static const char *const others[] = {
        "{'spec':{'holderIdentity':'b'}}",
        "{'spec':{'holderIdentity':null}}",
        "{'spec':{'leaseTransitions':null}}",
        "{'spec':{'unknown':1}}",
        "{'spec':{'renewTime':null}}",
        "{'spec':{'renewTime':'2027-01-01T00:00:00Z'}}",
        "{'spec':{'renewTime':'2027-02-31T00:00:00.000000Z'}}",
        "{'spec':{'renewTime':'2027-01-01T00:00:00.-00001Z'}}",
        "{'metadata':{'resourceVersion':'6'}}",
        "{'metadata':{'resourceVersion':null}}",
        "{'metadata':{'name':'other'}}",
        "{'metadata':{'labels':{'a':'b'}}}",
        "{'metadata':{'managedFields':[{}]}}",
        "{'kind':'Secret'}",
    };
    const struct lease lease = stored_lease();
    json_t *renewal = as_json(lease);
    AUTO_BUF struct buf value = {0}, packed = {0}, again = {0};

    js_set_str(renewal, "spec.renewTime", "2027-01-01T00:00:00.000123Z");
    for (size_t i = 0; i < COUNT(others); i++) {
        const char *body = js_dump(js_merge_patch(renewal, J("%s", others[i])));

        if (lease_renew(lease, LEASE_JSON, (struct span){body, strlen(body)}, &value))
            fail_msg("%s", others[i]);
    }

    const char *body = js_dump(renewal);
    assert_true(lease_renew(lease, LEASE_JSON, (struct span){body, strlen(body)}, &value));

    const struct lease renewed = {{value.data, value.len}, 7};
    expect_text("read back", js_dump(as_json(renewed)), body);
    assert_true(lease_encode(renewed, LEASE_PROTOBUF, &packed));
    assert_true(lease_renew(lease, LEASE_PROTOBUF, (struct span){packed.data, packed.len}, &again));
    assert_int_equal(again.len, value.len);
    assert_memory_equal(again.data, value.data, value.len);
}

static void a_wildcard_yields_to_any_other_type(void **state UNUSED)
{
    assert_int_equal(lease_format("*/*"), LEASE_JSON);
    assert_int_equal(lease_format(PROTOBUF_TYPE ", */*"), LEASE_PROTOBUF);
    assert_int_equal(lease_format("*/*, " PROTOBUF_TYPE), LEASE_UNKNOWN_FORMAT);
}

/* `side` is its label; "" stands for a value that cannot be read, and NULL for none. */
static Etcd__KeyValue lease_version(const char *key, const char *side, int64_t revision)
{
    const Kube__Envelope *envelope =
        envelope_open(stored_lease().value.start, stored_lease().value.len);
    Kube__Lease *lease =
        grpc_unpack(&kube__lease__descriptor, envelope->raw.data, envelope->raw.len);
    Kube__Pair *label = grpc_message(&kube__pair__descriptor);
    AUTO_BUF struct buf value = {0};

    label->has_key = label->has_value = true;
    label->key = bytes_of("side");
    label->value = bytes_of(side ? side : "");
    lease->metadata->labels = &label;
    lease->metadata->n_labels = 1;
    if (side && *side)
        envelope_close(envelope, &lease->base, &value);
    return (Etcd__KeyValue){.key = bytes_of(key),
                            .mod_revision = revision,
                            .version = side != NULL,
                            .value = {value.len, (uint8_t *)buf_scratch(&value)}};
}

static void write_lease(struct changes *changes, const char *namespace, const char *before,
                        const char *after, int64_t now)
{
    const char *key = changes_lease_key(changes, namespace, "l");
    int64_t revision = changes->revision + 1;
    Etcd__KeyValue kv = lease_version(key, after, revision), old = lease_version(key, before, 1);
    Etcd__Event event = {.kv = &kv, .prev_kv = before ? &old : NULL}, *events = &event;

    changes_take(changes, &(struct db_history){&events, 1, revision, revision}, revision, now);
}

#define LEASES "GET /apis/coordination.k8s.io/v1/"
#define AS_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

/* Its events, and how far it has come. */
static const char *follow(const struct changes *changes, const char *line, const char *accept)
{
    AUTO_MESSAGE struct message request = parse(line, scratch_printf("Accept: %s\r\n", accept));
    const struct request_info info = request_info(&request);
    const struct lease_watch *leases = lease_watch_of(&info, &request);
    struct watch watch = {info.revision};
    const char *told = "";

    if (!leases)
        return "unknown";

    struct evbuffer *out = evbuffer_new();
    bool can_follow = lease_watch_can_follow(leases, changes, watch.position);
    lease_watch_follow(leases, changes, &watch, out);
    assert_int_equal(can_follow, watch.position == changes->revision);
    for (char *text; (text = evbuffer_readln(out, NULL, EVBUFFER_EOL_LF)); free(text)) {
        const json_t *event = js_parse_text(text);

        told = scratch_printf("%s%s %s %s%s, ", told, js_str(event, "type"),
                              js_str(event, "object.metadata.resourceVersion"),
                              js_str(event, "object.metadata.labels.side"),
                              js_get(event, "object.spec") ? "" : " bare");
    }
    evbuffer_free(out);
    return scratch_printf("%sat %d", told, (int)watch.position);
}

static void a_watch_of_leases_is_told_what_its_selectors_see(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"leases?watch=1&resourceVersion=1", "*/*",
         "ADDED 2 a, MODIFIED 3 a, MODIFIED 5 b, ADDED 6 a, DELETED 7 b, at 7"},
        {"namespaces/m/leases?watch=1&resourceVersion=1", AS_METADATA ",application/json",
         "ADDED 6 a bare, at 7"},
        {"namespaces/n/leases?watch=1&resourceVersion=2&labelSelector=side%3Da", "*/*",
         "MODIFIED 3 a, DELETED 5 a, at 7"},
        {"leases?watch=1&resourceVersion=1&labelSelector=side+notin+(a)", "*/*",
         "ADDED 5 b, DELETED 7 b, at 7"},
        {"leases?watch=1&resourceVersion=6&fieldSelector=metadata.name%3Dl", "*/*",
         "DELETED 7 b, at 7"},
        {"leases?watch=1&resourceVersion=1&fieldSelector=metadata.name!%3Dl", "*/*", "at 7"},
        {"leases?watch=1&resourceVersion=9", "*/*", "at 9"},
        {"leases?watch=1&resourceVersion=1&fieldSelector=metadata.name%3D+l", "*/*", "unknown"},
        {"leases?watch=1&resourceVersion=1&labelSelector=n%3E1", "*/*", "unknown"},
        {"leases?watch=1&resourceVersion=1", "application/json;as=Table", "unknown"},
    };
    const char *all = LEASES "leases?watch=1&resourceVersion=7";
    AUTO_CHANGES struct changes changes;

    changes_start(&changes, "/r", 1);
    write_lease(&changes, "n", NULL, "a", 0);
    write_lease(&changes, "n", "a", "a", 0);
    commit(&changes, "/r/pods/n/a", 0);
    write_lease(&changes, "n", "a", "b", 0);
    write_lease(&changes, "m", NULL, "a", 0);
    write_lease(&changes, "n", "b", NULL, 0);
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0],
                    follow(&changes, scratch_printf(LEASES "%s", rows[i][0]), rows[i][1]),
                    rows[i][2]);

    write_lease(&changes, "m", "a", "a", 0);
    write_lease(&changes, "m", "a", "", 0);
    write_lease(&changes, "n", NULL, "a", 0);
    expect_text("it stops before what it cannot read", follow(&changes, all, "*/*"),
                "MODIFIED 8 a, at 8");
    write_lease(&changes, "n", "a", "a", MINUTE);
    expect_text("and before what it has forgotten", follow(&changes, all, "*/*"), "at 7");
}

static void a_client_comes_back_to_where_its_last_watch_had_come(void **state UNUSED)
{
    static const int64_t ended[][2] = {{5, 9}, {7, 12}, {1, 3}, {20, 20}};
    static const int64_t asked[][2] = {{0, 0}, {2, 2}, {5, 12}, {11, 12}, {13, 13}};
    const struct request_info info = info_of("GET /api/v1/pods?watch=1&labelSelector=a");
    const struct request_info other = info_of("GET /api/v1/pods?watch=1&labelSelector=b");
    struct positions positions = {0};

    for (size_t i = 0; i < COUNT(ended); i++)
        positions_remember(&positions, &info,
                           &(struct watch){.position = ended[i][1], .told = ended[i][0]});
    for (size_t i = 0; i < COUNT(asked); i++) {
        struct watch watch = {asked[i][0]};

        positions_recall(&positions, &other, &watch);
        assert_int_equal(watch.position, asked[i][0]);
        positions_recall(&positions, &info, &watch);
        assert_int_equal(watch.position, asked[i][1]);
    }
    positions_clear(&positions);
}

static int64_t newest_token(void *issued_at, const char *pod_key, const char *pod_uid UNUSED)
{
    return text_eq(pod_key, "n/p") ? *(int64_t *)issued_at : 0;
}

static void a_leader_is_awaited_only_while_a_newer_token_is_on_its_way(void **state UNUSED)
{
    static const struct {
        int64_t used, newest, silent; /* seconds ago */
        bool awaited;
    } rows[] = {{900, 60, 2, true}, {60, 60, 2}, {900, 400, 2}, {900, 60, 90}};
    const struct credential own = credential(bearer(BOUND("101")));
    int64_t now = clock_now() / SECOND;

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct leaders leaders = {0};
        struct leader *leader = leaders_find(&leaders, &own);
        const struct proxy_options options = {.token_issued_at = newest_token,
                                              .arg = &(int64_t){now - rows[i].newest}};

        leader->issued_at = now - rows[i].used;
        leader->need.at = clock_monotonic() - rows[i].silent * SECOND;
        assert_int_equal(leaders_outdated(&leaders, &options) != NULL, rows[i].awaited);
        leaders_clear(&leaders);
    }
}

static void what_an_audit_rule_might_log_counts_as_logged(void **state UNUSED)
{
#define REST ",{'level':'Metadata'}]"
    static const struct {
        const char *rules, *line;
        bool logs;
    } rows[] = {
        {"[]", "PUT " LEASE, false},
        {"[{'level':'Metadata'}]", "GET /healthz", true},
        {"[{'level':'Request','verbs':['update']}]", "GET " LEASE, false},
        {"[{'level':'Request','verbs':['update']}]", "PUT " LEASE, true},
        {"[{'level':'Request','resources':[{'resources':['secrets']}]}]", "PUT " LEASE, false},
        {"[{'level':'Request','userGroups':['g']}]", "PUT " LEASE, true},
        {"[{'level':'Request','users':['bob']}]", "PUT " LEASE, false},
        {"[{'level':'Request','namespaces':['']}]", "GET /api/v1/pods?watch=1", true},
        {"[{'level':'Request','resources':[{'resources':['pods'],'resourceNames':['a']}]}]",
         "GET /api/v1/pods?watch=1", true},
        {"[{'level':'None','resources':[{'group':'coordination.k8s.io'}]}" REST, "PUT " LEASE},
        {"[{'level':'None','nonResourceURLs':['/healthz*']}" REST, "GET /healthz", false},
        {"[{'level':'None','nonResourceURLs':['/healthz*']}" REST, "GET /version", true},
        {"[{'level':'None','nonResourceURLs':['*']}" REST, "GET " LEASE, true},
        {"[{'level':'None','users':['ann']}" REST, "GET " LEASE, false},
        {"[{'level':'None','userGroups':['g']}" REST, "GET " LEASE, true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct request_info info = info_of(rows[i].line);

        if (audit_policy_may_log(J("%s", rows[i].rules), &info, "ann") != rows[i].logs)
            fail_msg("%s, %s", rows[i].rules, rows[i].line);
    }

    const json_t *all = J("[{'operations':['*'],'apiGroups':['*'],'resources':['*/*']}]");
    const json_t *creates = J("[{'operations':['CREATE'],'apiGroups':['*'],'resources':['*']}]");
    assert_true(admission_rules_match(all, LEASE_RENEWAL));
    assert_true(admission_rules_match(all, TOKEN_REQUEST));
    assert_false(admission_rules_match(creates, LEASE_RENEWAL));
    assert_false(admission_rules_match(creates, TOKEN_REQUEST));
}

static void precedents_are_bounded(void **state UNUSED)
{
    struct precedents precedents;
    const struct message reply = {.status = 200};

    precedents_start(&precedents);
    precedents_add(&precedents, "leader", 0, &reply, NULL);
    for (int i = 0; i < 10000; i++) {
        struct buf body = {0};

        buf_printf(&body, "%*s", i < 100 ? PRECEDENT_MAX_BODY / 8 : 1, "");
        precedents_add(&precedents, scratch_printf("%d", i), 0, &reply, &body);
        assert_non_null(precedents_find(&precedents, "leader"));
        assert_true(precedents.bytes <= 1 << 20 && precedents.by_key.count <= 4096);
    }
    precedents_clear(&precedents);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_plain_requests_are_routine),
        TEST(only_the_tenants_own_tokens_can_have_precedents),
        TEST(only_the_order_of_headers_of_one_name_makes_another_request),
        TEST(cookies_are_joined_and_forged_identities_dropped),
        TEST(a_precedent_ends_with_what_it_rests_on),
        TEST(each_kind_is_known_by_its_key),
        TEST(a_watch_never_resumes_past_a_change),
        TEST(a_change_during_a_wake_is_not_skipped_and_needs_no_list),
        TEST(a_watch_passes_whole_events_and_knows_its_place),
        TEST(a_write_is_a_renewal_only_if_it_changes_nothing_else),
        TEST(a_wildcard_yields_to_any_other_type),
        TEST(a_watch_of_leases_is_told_what_its_selectors_see),
        TEST(a_client_comes_back_to_where_its_last_watch_had_come),
        TEST(a_leader_is_awaited_only_while_a_newer_token_is_on_its_way),
        TEST(what_an_audit_rule_might_log_counts_as_logged),
        TEST(precedents_are_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
