/* What arrives on sublet's sockets: HTTP, port-forward and SPDY frames, DNS queries and etcd
 * requests. Also a container's log file. */
#include "config/config.h"
#include "dns/answer.h"
#include "dns/packet.h"
#include "fuzz/fuzz.h"
#include "kube/streams/portforward.h"
#include "kube/streams/spdy_pings.h"
#include "net/http.h"
#include "node/server/log_reader.h"
#include "store/kv.h"

#include <event2/buffer.h>
#include <string.h>

static void read_http(struct evbuffer *input, struct span bytes)
{
    AUTO_BUF struct buf out = {0};
    struct http_head head;

    http_unchunk(bytes.start, bytes.len, &out);
    REQUIRE(out.len <= bytes.len);
    if (http_peek_head(input, 1024, &head) != HTTP_COMPLETE)
        return;
    REQUIRE(head.size <= bytes.len);
    for (size_t i = 0; i < head.header_count; i++)
        REQUIRE(!strpbrk(head.headers[i].name, "\r\n") && !strpbrk(head.headers[i].value, "\r\n"));
    if (head.target) {
        REQUIRE(!strpbrk(http_target_path(head.target), "? \r\n"));
        http_target_value(head.target, "command");
    }
}

static void read_frames(struct evbuffer *input, size_t len)
{
    struct evbuffer *plain = evbuffer_new(), *sent = evbuffer_new();
    struct relay_options options = portforward_relay_options(sent);

    options.convert[1](options.state, input, plain);
    REQUIRE(evbuffer_get_length(plain) <= len);
    options.free_state(options.state);
    evbuffer_free(sent);
    evbuffer_free(plain);
}

static void pass_spdy(struct span bytes)
{
    struct spdy_pings pings;
    struct evbuffer *input = evbuffer_new(), *passed = evbuffer_new();

    evbuffer_add(input, bytes.start, bytes.len);
    spdy_pings_start(&pings, NULL, SPDY_PING_PAUSE).convert[1](&pings, input, passed);
    spdy_pings_stop(&pings);
    REQUIRE(evbuffer_get_length(input) <= 12); /* a ping, at most */
    REQUIRE(evbuffer_get_length(input) + evbuffer_get_length(passed) == bytes.len);
    evbuffer_free(input);
    evbuffer_free(passed);
}

static void read_log(const char *path, size_t len, struct log_query query)
{
    struct log_reader *reader = log_reader_new(path, &query);
    AUTO_BUF struct buf out = {0};

    while (log_reader_read(reader, &out) == LOG_HAS_MORE)
        continue;
    REQUIRE(query.timestamps || out.len <= len);
    REQUIRE(query.limit_bytes < 0 || (int64_t)out.len <= query.limit_bytes);
    log_reader_free(reader);
}

static const struct dns_sources *dns_sources(void)
{
    static const char services[] =
        "[{'metadata':{'namespace':'ns','name':'web'},'spec':{'clusterIPs':['10.96.0.9','fd00::1'],"
        "'ports':[{'name':'http','port':80}]}},{'metadata':{'namespace':'ns','name':'alias'},"
        "'spec':{'type':'ExternalName','externalName':'web.ns.svc.cluster.local'}}]";
    static struct arena arena;
    static struct dns_table table;
    static struct dns_settings settings;
    static struct dns_sources sources;
    SCRATCH_IN(&arena);
    struct err err;

    if (sources.table)
        return &sources;

    json_t *config = config_load(NULL, &err);
    js_set(config, "dns.resolvers", json_array());
    settings = dns_settings_from(config, "", json_array(), "10.96.0.53");
    JS_EACH (service, js_parse(text_replace(services, "'", "\""), strlen(services), NULL))
        dns_table_put_service(&table, service);
    sources = (struct dns_sources){&table, &settings, dns_forwarder_new(&settings)};
    return &sources;
}

static void on_answer(void *answers, struct span answer)
{
    AUTO_PACKET ldns_pkt *packet = answer.len ? dns_packet_parse(answer) : NULL;

    REQUIRE(answer.len <= DNS_EDNS_SIZE && (packet || !answer.len));
    ++*(int *)answers;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    struct span message = {(const char *)bytes, len};
    struct evbuffer *input = evbuffer_new();
    struct grpc_status status = {0};
    int answers = 0;

    evbuffer_add(input, bytes, len);
    read_http(input, message);
    read_frames(input, len);
    evbuffer_free(input);
    pass_spdy(message);
    read_log(fuzz_file(bytes, len), len,
             (struct log_query){.tail_lines = (int64_t)(len % 4) - 1,
                                .limit_bytes = len % 3 ? -1 : 40,
                                .timestamps = len % 5 == 0});
    dns_answer(dns_sources(), message, false, on_answer, &answers);
    REQUIRE(answers == 1);
    kv_unpack(kv_txn.request_type, message.start, len, &status);
    return 0;
}
