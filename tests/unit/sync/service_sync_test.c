/* Services, endpoints and the front Service, against a simulated host with two IP families. */
#include "admission/admission.h"
#include "config/config.h"
#include "net/cidr.h"
#include "support/sync_fixture.h"
#include "sync/start.h"
#include "sync/to_host/service/allocation.h"
#include "sync/to_host/service/front.h"
#include "sync/to_host/service/internal.h"
#include "sync/to_host/service/network.h"
#include "sync/to_host/service/ranges.h"

#include <string.h>

#define PORT "'ports':[{'name':'http','port':80,'protocol':'TCP'}]"
#define WEB "'selector':{'app':'web'}," PORT
#define AT(ip) "'clusterIP':'" ip "','clusterIPs':['" ip "'],'ipFamilies':['IPv4']"
#define NODE_PORT(number) "'type':'NodePort','ports':[{'port':80,'nodePort':" #number "}]"

static struct host_network network;
static const json_t *settings;
static const char *answer, *next_prefix, *quota;
static int allocated;

static bool is_taken(const char *key, const char *pattern, const json_t *value)
{
    JS_EACH (other, world_list(HOST, &RES_SERVICES))
        JS_EACH (held, text_eq(obj_key(other), key) ? NULL : js_select(other, pattern))
            if (json_equal(held, value))
                return true;
    return false;
}

static const char *allocate_addresses(const char *key, json_t *service)
{
    bool is_dual = text_ends(js_str(service, "spec.ipFamilyPolicy"), "DualStack");

    if (service_is_external(service) || service_is_headless(service))
        return NULL;
    if (!js_len(service, "spec.clusterIPs"))
        js_append(service, "spec.clusterIPs",
                  js_get(service, "spec.clusterIP")
                      ? js_get(service, "spec.clusterIP")
                      : js_string(scratch_printf("%s%d", next_prefix, ++allocated)));
    if (is_dual && js_len(service, "spec.clusterIPs") == 1)
        js_append(service, "spec.clusterIPs", js_string(scratch_printf("fd00::%d", ++allocated)));
    js_set(service, "spec.clusterIP", json_array_get(js_get(service, "spec.clusterIPs"), 0));
    js_set(service, "spec.ipFamilies", J(is_dual ? "['IPv4','IPv6']" : "['IPv4']"));
    JS_EACH (ip, js_get(service, "spec.clusterIPs"))
        if (!cidr_list_contains(J("['10.96.0.0/15','fd00::/112']"), js_str(ip, "")) ||
            is_taken(key, "spec.clusterIPs[]", ip))
            return "Service is invalid: spec.clusterIPs: failed to allocate IP";
    return NULL;
}

static const char *allocate_node_ports(const char *key, json_t *service)
{
    JS_EACH (port, service_has_node_ports(service) ? js_get(service, "spec.ports") : NULL) {
        if (!js_int(port, "nodePort"))
            js_set_int(port, "nodePort", 31000 + ++allocated);
        if (is_taken(key, "spec.ports[].nodePort", js_get(port, "nodePort")))
            return "Service is invalid: spec.ports[0].nodePort: already allocated";
    }
    return NULL;
}

/* `message` is "Service is invalid: FIELD: PROBLEM". */
static void refuse_as_invalid(struct world_request *request, const char *message)
{
    const char *rest = strchr(message, ':') + 2;

    request->status = 422;
    request->message = message;
    request->reply =
        J("{'reason':'Invalid','details':{'causes':[{'field':'%s'}]}}", text_next(&rest, ':'));
}

static void play_servers(struct world_request *request)
{
    if (!text_eq(request->plural, "services") || !text_among(request->method, "POST PATCH") ||
        !request->object)
        return;

    const json_t *old = world_get(request->side, &RES_SERVICES, request->key);
    if (service_addresses_clash(old, request->object))
        request->message = "Service is invalid: spec.clusterIPs[0]: may not change once set";
    if (!request->message && request->side == HOST)
        request->message = allocate_addresses(request->key, request->object);
    if (!request->message && request->side == HOST)
        request->message = allocate_node_ports(request->key, request->object);
    if (request->message) {
        refuse_as_invalid(request, request->message);
    } else if (quota && request->side == HOST) {
        request->status = 403;
        request->message = quota;
    }
}

static void start(void)
{
    admission_free(syncer.admission);
    syncer = (struct syncer){.executor = world.executor,
                             .tenant = world.tenant,
                             .host = world.host,
                             .admission = admission_new(),
                             .name = "blue",
                             .config = settings,
                             .store = "store-1",
                             .api_ip = "10.96.0.53",
                             .dns_ip = network.address ? "10.96.0.53" : NULL,
                             .network = &network};
    syncer_start(&syncer);
}

static void settle_and_forget(void)
{
    world_settle();
    world_take_writes();
    world_take_events();
}

static void begin_with(uint64_t seed, const char *config, struct host_network given)
{
    struct err err;

    settings = js_merge_patch(config_load(NULL, &err), J("%s", config));
    network = given;
    network.ranges = network.flag_ranges = J("['10.96.0.0/16','fd00::/112']");
    next_prefix = "10.96.1.";
    allocated = 0;
    quota = NULL;
    world_begin(seed, start);
    world.hook = play_servers;
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'ns'}}"));
    world_put(TENANT, &RES_SERVICES,
              J("{'metadata':{'namespace':'default','name':'kubernetes'},"
                "'spec':{" AT("10.96.0.1") "}}"));
    world_put(HOST, &RES_SERVICES,
              J("{'metadata':{'namespace':'other','name':'stranger'},"
                "'spec':{" AT("10.96.9.9") "," NODE_PORT(30009) "}}"));
    settle_and_forget();
}

static void begin(uint64_t seed, const char *config)
{
    begin_with(seed, config,
               (struct host_network){.address = "10.0.0.7", .api_port = 8443, .dns_port = 61053});
}

static void end(const char *name)
{
    world_expect_quiet(name);
    world_end();
    admission_free(syncer.admission);
    syncer.admission = NULL;
}

static json_t *in_tenant(const char *name)
{
    return world_get(TENANT, &RES_SERVICES, key_join("ns", name));
}

static void on_answer(void *arg UNUSED, const json_t *review)
{
    answer = xstrdup(js_dump(js_get(review, "response")));
}

static json_t *ask(const char *hook, json_t *request)
{
    js_set_str(request, "uid", "1");
    js_set_str(request, "resource.resource", hook);
    js_set_str(request, "resource.group", text_eq(hook, "services") ? "" : "discovery.k8s.io");
    js_set_str(request, "namespace", obj_namespace(js_get(request, "object")));
    js_set_str(request, "operation", js_get(request, "oldObject") ? "UPDATE" : "CREATE");

    const char *body = js_dump(json_pack("{ss ss so}", "apiVersion", "admission.k8s.io/v1", "kind",
                                         "AdmissionReview", "request", request));
    answer = NULL;
    assert_true(admission_review(syncer.admission, hook, body, strlen(body), on_answer, NULL));
    for (int64_t waited = 0; !answer; waited += 10) {
        assert_true(waited < ADMISSION_TIMEOUT * SECOND);
        world_run_for(10);
    }

    json_t *response = js_parse(answer, strlen(answer), NULL);
    free((char *)answer);
    return response;
}

static void apply_operation(json_t *target, const json_t *operation)
{
    const char *rest = js_str(operation, "path"), *step = text_next(&rest, '/');

    for (const char *next; (next = text_next(&rest, '/')); step = next)
        target = json_is_array(target) ? json_array_get(target, strtoul(step, NULL, 10))
                                       : json_object_get(target, step);
    js_set(target, step, js_get(operation, "value"));
}

/* The Service as the webhook would have it stored, or its denial as a string. */
static json_t *admit(const char *name, const char *spec, bool dry_run)
{
    json_t *old = in_tenant(name);
    json_t *object = old ? js_copy(old) : obj_new(&RES_SERVICES, "ns", name);

    js_set(object, "spec", J("{%s}", spec));

    const json_t *response = ask("services", json_pack("{sO so* sb}", "object", object, "oldObject",
                                                       old, "dryRun", dry_run));
    if (!js_bool(response, "allowed"))
        return js_get(response, "status.message");

    const char *patch = text_unbase64(js_str(response, "patch"), NULL);
    JS_EACH (operation, js_parse(patch, strlen(patch), NULL))
        apply_operation(object, operation);
    if (old && !js_get(object, "spec.clusterIP") && !service_is_external(object))
        service_take_addresses(object, old);
    /* What is still open, the tenant's server restores or chooses by itself. */
    JS_EACH (port, service_has_node_ports(object) ? js_get(object, "spec.ports") : NULL)
        if (!js_get(port, "nodePort"))
            js_set_int(port, "nodePort",
                       js_int_or(service_find_port(old, port), "nodePort", 30009));
    return object;
}

static json_t *store(const char *name, const char *spec)
{
    const json_t *admitted = admit(name, spec, false);

    if (!json_is_object(admitted))
        fail_msg("%s: %s", spec, js_dump(admitted));
    return world_put(TENANT, &RES_SERVICES, admitted);
}

static json_t *allocation(const json_t *service)
{
    return json_pack("[oo]", js_select(service, "spec.clusterIPs[]"),
                     js_select(service, "spec.ports[].nodePort"));
}

static void expect_agreement(const char *label, const char *name)
{
    const json_t *service = in_tenant(name), *copy = sync_copy(&RES_SERVICES, name);

    assert_int_equal(copy != NULL, service && !service_is_external(service));
    expect_text(label, js_dump(allocation(copy)), js_dump(allocation(service)));
    assert_false(js_len(service, "metadata.annotations") ||
                 service_read_pending(copy, &(struct pending){0}));
    assert_true(!copy || (copy_is_of(copy, service) && ranges_admit(&syncer, service)));
}

static void the_first_reply_has_the_hosts_allocations(void **state UNUSED)
{
    static const struct {
        const char *name, *before, *after, *want, *writes;
    } rows[] = {
        {"cluster IP", NULL, WEB, "[['10.96.1.1'],[]]", "POST"},
        {"chosen address", NULL, WEB "," AT("10.96.0.9"), "[['10.96.0.9'],[]]", "POST"},
        {"node port", NULL, WEB ",'type':'NodePort'", "[['10.96.1.1'],[31002]]", "POST"},
        {"dual stack", NULL, WEB ",'ipFamilyPolicy':'RequireDualStack'",
         "[['10.96.1.1','fd00::2'],[]]", "POST"},
        {"to dual stack", WEB, WEB ",'ipFamilyPolicy':'PreferDualStack'",
         "[['10.96.1.1','fd00::2'],[]]", "PATCH"},
        {"to node port", WEB, WEB ",'type':'NodePort'", "[['10.96.1.1'],[31002]]", "PATCH"},
        {"from external name", "'type':'ExternalName'", WEB, "[['10.96.1.1'],[]]", "POST"},
        {"external name", NULL, "'type':'ExternalName'", "[[],[]]", ""},
        {"giving up waits", WEB ",'type':'NodePort'", WEB, "[['10.96.1.1'],[]]", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, "{}");
        if (rows[i].before)
            store("web", rows[i].before);
        settle_and_forget();
        expect_json(rows[i].name, allocation(store("web", rows[i].after)), rows[i].want);
        expect_text(rows[i].name, sync_take_writes(),
                    *rows[i].writes ? scratch_printf("%s host services web-ns", rows[i].writes)
                                    : "");
        world_settle();
        expect_agreement(rows[i].name, "web");
        end(rows[i].name);
    }
}

static void a_request_that_fails_afterwards_leaves_nothing(void **state UNUSED)
{
    begin(0, "{}");
    admit("dry", WEB, true);
    assert_null(sync_copy(&RES_SERVICES, "dry"));

    store("web", WEB);
    world_settle();
    admit("web", WEB ",'type':'NodePort'", false);
    admit("never", WEB, false);
    world_restart();
    world_run_for(20 * SECOND);
    assert_true(service_has_node_ports(sync_copy(&RES_SERVICES, "web")));
    expect_json("exposes nothing", js_get(sync_copy(&RES_SERVICES, "never"), "spec.selector"),
                js_dump(service_empty_selector(&syncer)));
    world_run_for(20 * SECOND);
    expect_agreement("undone", "web");
    expect_agreement("collected", "never");
    end("failed requests");
}

static void refusals_name_the_field(void **state UNUSED)
{
    static const struct {
        const char *config, *spec, *want;
    } rows[] = {
        {"{}", NODE_PORT(30009), "spec.ports[0].nodePort"},
        {"{}", AT("10.96.9.9"), "spec.clusterIPs"},
        {"{}", "'externalIPs':['192.0.2.1']", "spec.externalIPs: 192.0.2.1"},
        {"{}", "'loadBalancerIP':'192.0.2.1'", "isolation.loadBalancerIPRanges"},
        {"{'isolation':{'externalIPRanges':['192.0.2.0/24']}}",
         "'externalIPs':['192.0.2.1','198.51.100.1']", "spec.externalIPs: 198.51.100.1"},
        {"{'isolation':{'externalIPRanges':['192.0.2.0/24']}}", "'externalIPs':['192.0.2.1']",
         NULL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, rows[i].config);
        if (rows[i].want)
            expect_contains(rows[i].spec, js_str(admit("web", rows[i].spec, false), ""),
                            rows[i].want);
        else
            store("web", rows[i].spec);
        assert_int_equal(!sync_copy(&RES_SERVICES, "web"), rows[i].want != NULL);
        end(rows[i].spec);
    }
}

static const struct fault {
    const char *name, *methods;
    int status;
    const char *message, *want;
} * fault;

static void play_fault(struct world_request *request)
{
    play_servers(request);
    if (request->side == HOST && text_eq(request->plural, "services") &&
        text_among(request->method, fault->methods)) {
        request->status = fault->status;
        request->message = fault->message;
        request->reply = NULL;
    }
}

static void a_fault_of_the_host_is_answered_in_time_and_can_be_retried(void **state UNUSED)
{
    static const struct fault rows[] = {
        {"internal error", "POST", 500, "etcd is down", "500 InternalError"},
        {"whatever its words", "POST", 500, "a token is invalid: it is old", "500 InternalError"},
        {"overloaded", "POST", 429, "", "429 TooManyRequests"},
        {"bad gateway", "POST GET", 502, "", "503 ServiceUnavailable"},
        {"unavailable", "POST", 503, "", "503 ServiceUnavailable"},
        {"its own timeout", "POST", 504, "", "504 Timeout"},
        {"unreachable", "POST GET", WORLD_CUT, "", "503 ServiceUnavailable"},
        {"silent", "POST", WORLD_HANGS, "", "504 Timeout"},
        {"never listed", "GET", WORLD_HANGS, "", "504 Timeout"},
        {"forbidden", "POST", 403, "a label is invalid: it is reserved", "403 Forbidden"},
        {"invalid", "POST", 422, "in other words", "422 Invalid"},
    };

    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        fault = &rows[i / 2];
        begin(0, "{}");
        world.hook = play_fault;
        if (text_eq(fault->methods, "GET"))
            world_restart();

        const json_t *response =
            ask("services", J("{'dryRun':%s,'object':{'metadata':{'namespace':'ns','name':'web'},"
                              "'spec':{" WEB "}}}",
                              i % 2 ? "true" : "false"));
        expect_text(fault->name,
                    scratch_printf("%d %s", (int)js_int(response, "status.code"),
                                   js_str(response, "status.reason")),
                    fault->want);
        world.hook = play_servers;
        world_run_for(MINUTE);
        assert_null(sync_copy(&RES_SERVICES, "web"));
        store("web", WEB);
        world_settle();
        expect_agreement(fault->name, "web");
        end(fault->name);
    }
}

static void fail_to_list_ranges(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "servicecidrs"))
        request->status = 500;
}

static void the_known_ranges_do_not_wait_for_the_hosts_list(void **state UNUSED)
{
    begin_with(0, "{}", (struct host_network){.follows_host = true, .can_add_ranges = true});
    world.hook = fail_to_list_ranges;
    world_put(TENANT, &RES_SERVICE_CIDRS,
              J("{'metadata':{'name':'kubernetes'},'spec':{'cidrs':['10.96.0.0/16']}}"));
    network.ranges = J("['10.96.0.0/16','10.97.0.0/16']");
    world_restart();
    world_settle();
    assert_true(ranges_are_in_place(&syncer));
    end("ranges");
}

static void what_the_webhook_missed_is_repaired(void **state UNUSED)
{
    static const struct {
        const char *name, *spec, *want, *event;
    } rows[] = {
        {"free", AT("10.96.3.3") "," NODE_PORT(30003), "[['10.96.3.3'],[30003]]", ""},
        {"address taken", AT("10.96.9.9") "," NODE_PORT(30003), "[['10.96.1.1'],[30003]]",
         "its spec.clusterIP"},
        {"another host's", AT("172.20.0.5") "," PORT, "[['10.96.1.1'],[]]", "its spec.clusterIP"},
        {"port taken", AT("10.96.3.3") "," NODE_PORT(30009), "[['10.96.3.3'],[31001]]",
         "its spec.ports[].nodePort"},
        {"both", AT("10.96.9.9") "," NODE_PORT(30009), "[['10.96.1.2'],[31003]]", "Reallocated"},
        {"forbidden", AT("10.96.3.3") ",'externalIPs':['192.0.2.1']", "[['10.96.3.3'],[]]",
         "Forbidden: spec.externalIPs"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, "{}");

        const json_t *made =
            sync_put(&RES_SERVICES, "web", scratch_printf("{'spec':{%s}}", rows[i].spec));
        world_settle();
        expect_json(rows[i].name, allocation(in_tenant("web")), rows[i].want);
        expect_text(rows[i].name, obj_uid(in_tenant("web")), obj_uid(made));
        expect_contains(rows[i].name, world_take_events(), rows[i].event);
        assert_null(js_get(sync_copy(&RES_SERVICES, "web"), "spec.externalIPs"));
        expect_agreement(rows[i].name, "web");
        end(rows[i].name);
    }
}

static void release_late(struct world_request *request)
{
    play_servers(request);
    if (request->side == HOST && text_eq(request->method, "POST")) {
        refuse_as_invalid(request,
                          "Service is invalid: spec.clusterIPs: provided IP is already allocated");
        world.hook = play_servers;
    }
}

static void an_address_that_was_just_given_up_is_free(void **state UNUSED)
{
    begin(0, "{}");
    admit("never", AT("10.96.0.9"), false);
    world.hook = release_late;
    store("web", AT("10.96.0.9"));
    world_settle();
    expect_agreement("released", "web");
    end("release");
}

static void a_repair_that_the_quota_blocks_backs_off(void **state UNUSED)
{
    begin(0, "{}");
    quota = "exceeded quota";
    sync_put(&RES_SERVICES, "web", "{'spec':{" AT("10.96.9.9") "}}");
    world_run_for(MINUTE);
    world_take_writes();
    world_run_for(15 * SECOND);
    assert_true(strlen(sync_take_writes()) <= strlen("POST host services web-ns"));
    quota = NULL;
    world_run_for(MINUTE);
    expect_agreement("after the quota", "web");
    end("quota");
}

static void a_range_that_the_tenant_lacks_is_avoided_or_added(void **state UNUSED)
{
    begin(0, "{}");
    next_prefix = "10.97.0.";
    assert_true(cidr_contains("10.96.0.0/16", js_str(store("web", WEB), "spec.clusterIP")));
    sync_put(&RES_SERVICES, "restored", "{'spec':{" AT("172.20.0.5") "}}");
    world_settle();
    expect_agreement("admitted", "web");
    expect_agreement("repaired", "restored");
    end("old tenant");

    begin_with(0, "{}", (struct host_network){.follows_host = true, .can_add_ranges = true});
    next_prefix = "10.97.0.";
    world_put(HOST, &RES_SERVICE_CIDRS,
              J("{'metadata':{'name':'more'},'spec':{'cidrs':['10.97.0.0/16']}}"));
    world_settle();
    expect_json("added", js_get(store("web", WEB), "spec.clusterIP"), "'10.97.0.1'");
    end("new tenant");
}

static void status_comes_up_and_a_lost_selector_selects_nothing(void **state UNUSED)
{
    begin(0, "{}");
    store("web", WEB ",'type':'LoadBalancer'");
    world_settle();
    world_patch(HOST, &RES_SERVICES, sync_host_key("web"),
                J("{'spec':{'loadBalancerClass':'cloud'},"
                  "'status':{'loadBalancer':{'ingress':[{'ip':'192.0.2.9'}]}}}"));
    world_settle();
    expect_json("status", js_get(in_tenant("web"), "status.loadBalancer.ingress"),
                "[{'ip':'192.0.2.9'}]");
    assert_true(js_is(sync_copy(&RES_SERVICES, "web"), "spec.loadBalancerClass", "cloud"));

    world_patch(TENANT, &RES_SERVICES, "ns/web", J("{'spec':{'selector':null}}"));
    world_settle();
    expect_json("selector", js_get(sync_copy(&RES_SERVICES, "web"), "spec.selector"),
                js_dump(service_empty_selector(&syncer)));
    end("status");
}

static void expect_host_endpoints(const char *name, const char *want)
{
    world_settle();
    expect_json(name, js_select(sync_copy(&RES_ENDPOINT_SLICES, "hand"), "endpoints[].addresses[]"),
                want);
}

static void endpoints_go_down_while_the_host_vouches_for_them(void **state UNUSED)
{
    begin(0, "{'isolation':{'endpointRanges':['192.0.2.0/28']}}");
    sync_put_pod("mine", "{'status':{'podIPs':[{'ip':'10.244.0.2'}]}}");
    world_put(
        HOST, &RES_PODS,
        J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'stranger',"
          "'labels':{'sublet.dev/tenant':'blue'}},'status':{'podIPs':[{'ip':'10.244.0.2'}]}}"));

    json_t *slice =
        sync_put(&RES_ENDPOINT_SLICES, "hand",
                 "{'metadata':{'labels':{'kubernetes.io/service-name':'web'}},'addressType':'IPv4',"
                 "'endpoints':[{'addresses':['10.244.0.1'],'targetRef':{'kind':'Node','name':'n'}},"
                 "{'addresses':['10.244.0.2']},{'addresses':['192.0.2.1']},"
                 "{'addresses':['192.0.2.2','192.0.2.99']}]}");
    expect_host_endpoints("no Service", "[]");
    store("web", PORT);
    expect_host_endpoints("allowed range", "['192.0.2.1']");
    expect_contains("event", world_take_events(), "Forbidden: endpoints[].addresses");

    const json_t *verdict = ask("endpointslices", json_pack("{so}", "object", slice));
    assert_true(js_bool(verdict, "allowed"));
    expect_contains("warning", js_dump(js_get(verdict, "warnings")),
                    "endpoints[].addresses[]: 10.244.0.1 is not");
    verdict = ask("endpointslices", json_pack("{sO sO}", "object", slice, "oldObject", slice));
    assert_true(js_bool(verdict, "allowed") && !js_len(verdict, "warnings"));

    world_patch(HOST, &RES_PODS, sync_host_key("mine"),
                J("{'status':{'phase':'Running','podIPs':[{'ip':'10.244.0.1'}]}}"));
    expect_host_endpoints("own pod", "['10.244.0.1','192.0.2.1']");
    expect_json("target",
                js_select(sync_copy(&RES_ENDPOINT_SLICES, "hand"), "endpoints[].targetRef.kind"),
                "['Pod']");
    world_patch(HOST, &RES_PODS, sync_host_key("mine"), J("{'status':{'phase':'Succeeded'}}"));
    expect_host_endpoints("finished pod", "['192.0.2.1']");
    world_delete(TENANT, &RES_SERVICES, "ns/web", 0);
    expect_host_endpoints("Service gone", "[]");
    end("endpoints");
}

static void the_front_and_the_api_service_are_kept(void **state UNUSED)
{
    begin(0, "{}");

    const char *key = obj_key(front_host_service("blue", WORLD_HOST_NAMESPACE, NULL, NULL));
    world_delete(HOST, &RES_SERVICES, key, 0);
    world_delete(HOST, &RES_ENDPOINT_SLICES, key, 0);
    world_delete(TENANT, &RES_SERVICES, API_SERVICE, 0);
    world_settle();
    assert_true(front_is_in_place(&syncer));
    expect_text("host", js_str(world_get(HOST, &RES_SERVICES, key), "spec.clusterIP"),
                "10.96.0.53");
    expect_json("ports", js_select(world_get(HOST, &RES_ENDPOINT_SLICES, key), "ports[].port"),
                "[8443,61053,61053]");

    network.address = NULL;
    world_restart();
    sync_put_pod("p", "{}");
    world_settle();
    assert_null(world_get(HOST, &RES_ENDPOINT_SLICES, key));
    expect_text("unreachable", js_str(sync_copy(&RES_PODS, "p"), "spec.dnsPolicy"), "Default");
    end("front");
}

static void act_at_random(uint64_t *seed, const char *name)
{
    static const char *const specs[] = {WEB, WEB ",'type':'NodePort'", "'type':'ExternalName'",
                                        PORT ",'type':'LoadBalancer'"};
    const char *spec = specs[seeded_below(seed, COUNT(specs))];
    uint32_t choice = seeded_below(seed, 8);
    const json_t *admitted = choice < 4 ? admit(name, spec, false) : NULL;

    if (choice < 3 && json_is_object(admitted))
        world_put(TENANT, &RES_SERVICES, admitted);
    else if (choice == 4)
        world_delete(TENANT, &RES_SERVICES, key_join("ns", name), 0);
    else if (choice == 5 && !in_tenant(name))
        sync_put(&RES_SERVICES, name, "{'spec':{" AT("10.96.9.9") "," NODE_PORT(30009) "}}");
    else if (choice == 6)
        world_delete(HOST, &RES_SERVICES, sync_host_key(name), 0);
    else if (choice == 7)
        world_restart();
    world_run_for(seeded_below(seed, 600));
}

static void any_history_ends_in_agreement_and_quiet(void **state UNUSED)
{
    static const char *const names[] = {"a", "b", "c"};

    EACH_SEED (round, 1, 40) {
        SCRATCH;
        const char *label = scratch_printf("seed %d", (int)round);
        uint64_t seed = round;

        begin(round, "{}");
        for (int step = 0; step < 25; step++)
            act_at_random(&seed, names[seeded_below(&seed, COUNT(names))]);
        world_run_for(MINUTE);
        world_settle();
        for (size_t i = 0; i < COUNT(names); i++)
            expect_agreement(label, names[i]);
        end(label);
    }
}

static void ranges_are_narrowed_and_picked_from(void **state UNUSED)
{
    expect_text("wide", cidr_narrow("10.0.0.0/8", 12, "10.100.3.4"), "10.96.0.0/12");
    expect_text("narrow", cidr_narrow("10.96.0.0/16", 12, "10.96.3.4"), "10.96.0.0/16");
    expect_text("start", cidr_narrow("fd00::/64", 112, NULL), "fd00::/112");
    expect_text("first", cidr_pick("10.0.0.0/29", 5), "10.0.0.2");
    expect_text("last", cidr_pick("10.0.0.0/29", 4), "10.0.0.6");
    expect_text("none", cidr_pick("10.0.0.0/31", 4), "");
}

static json_t *copy_pending_for(const char *request, int64_t version)
{
    json_t *copy = J("{'spec':{" AT("10.0.0.9") "}}");

    service_set_pending(copy, (struct pending){HOUR, request, version});
    return copy;
}

static void each_request_has_its_state(void **state UNUSED)
{
    SCRATCH;
    const json_t *any = J("{'spec':{}}"), *fixed = J("{'spec':{" AT("10.0.0.9") "}}");
    const json_t *other = J("{'spec':{" AT("10.0.0.8") "}}");
    const json_t *going = J("{'metadata':{'deletionTimestamp':'2026-01-01T00:00:00Z'}}");
    const json_t *own = copy_pending_for("own", 0), *rivals = copy_pending_for("rival", 0);
    const json_t *stored = J("{'metadata':{'resourceVersion':'8'},'spec':{" AT("10.0.0.9") "}}");
    const json_t *lost = copy_pending_for("first", 7), *refused = copy_pending_for("first", 8);
    const struct {
        struct allocation is;
        enum allocation_state want;
    } rows[] = {
        {{.service = any}, ALLOCATION_TO_WRITE},
        {{.service = any, .refused = true}, ALLOCATION_REFUSED},
        {{.service = any, .refused = true, .may_be_released = true}, ALLOCATION_AWAITS_RELEASE},
        {{.service = any, .copy = own, .copy_is_foreign = true}, ALLOCATION_COPY_FOREIGN},
        {{.service = any, .copy = own, .copy_is_in_range = true}, ALLOCATION_DONE},
        {{.service = any, .copy = own}, ALLOCATION_OUT_OF_RANGE},
        {{.service = fixed, .copy = own}, ALLOCATION_DONE},
        {{.service = any, .dry_run = true}, ALLOCATION_DRY_RUN},
        {{.service = any, .dry_run = true, .copy = fixed}, ALLOCATION_DONE},
        {{.service = any, .namesake = fixed, .copy = fixed}, ALLOCATION_DUPLICATE},
        {{.service = any, .copy = going}, ALLOCATION_COPY_BUSY},
        {{.service = any, .copy = rivals, .now = HOUR}, ALLOCATION_COPY_BUSY},
        {{.service = any, .copy = rivals, .now = 2 * HOUR}, ALLOCATION_TO_WRITE},
        {{.service = fixed, .copy = rivals, .now = HOUR}, ALLOCATION_TO_WRITE},
        {{.service = fixed, .old = stored, .copy = lost, .now = HOUR}, ALLOCATION_COPY_BUSY},
        {{.service = fixed, .old = stored, .copy = lost, .now = 2 * HOUR}, ALLOCATION_TO_WRITE},
        {{.service = fixed, .old = stored, .copy = refused, .now = HOUR}, ALLOCATION_TO_WRITE},
        {{.service = fixed, .old = stored, .copy = rivals, .now = HOUR}, ALLOCATION_TO_WRITE},
        {{.service = other, .copy = fixed}, ALLOCATION_COPY_UNFIT},
        {{.service = other, .old = other, .namesake = other, .copy = fixed}, ALLOCATION_IN_REPAIR},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct allocation is = rows[i].is;

        is.id = "own";
        if (allocation_decide(&is) != rows[i].want)
            fail_msg("row %zu has state %d", i, allocation_decide(&is));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_reply_has_the_hosts_allocations),
        TEST(a_request_that_fails_afterwards_leaves_nothing),
        TEST(refusals_name_the_field),
        TEST(a_fault_of_the_host_is_answered_in_time_and_can_be_retried),
        TEST(the_known_ranges_do_not_wait_for_the_hosts_list),
        TEST(what_the_webhook_missed_is_repaired),
        TEST(an_address_that_was_just_given_up_is_free),
        TEST(a_repair_that_the_quota_blocks_backs_off),
        TEST(a_range_that_the_tenant_lacks_is_avoided_or_added),
        TEST(status_comes_up_and_a_lost_selector_selects_nothing),
        TEST(endpoints_go_down_while_the_host_vouches_for_them),
        TEST(the_front_and_the_api_service_are_kept),
        TEST(any_history_ends_in_agreement_and_quiet),
        TEST(ranges_are_narrowed_and_picked_from),
        TEST(each_request_has_its_state),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
