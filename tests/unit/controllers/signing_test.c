/* Signing requests and token Secrets. */
#include "model/condition.h"
#include "net/certificate.h"
#include "support/keeping.h"
#include "support/requests.h"

#include <string.h>

#define REQUESTS (&RES_SIGNING_REQUESTS)
#define TOKEN(account)                                                                             \
    "'type':'kubernetes.io/service-account-token','metadata':{'annotations':"                      \
    "{'kubernetes.io/service-account.name':'" account "'}}"

static const char *ca_pem, *key_pem;

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.ca_pem = ca_pem;
    controllers.ca_key_pem = controllers.account_key_pem = key_pem;
    signing_request_start(&controllers);
    token_secret_start(&controllers);
}

static void answer_reviews(struct world_request *request)
{
    if (text_eq(request->plural, "subjectaccessreviews")) {
        request->status = 201;
        request->reply = J("{'status':{'allowed':%s}}",
                           js_is(request->body, "spec.user", "ok") ? "true" : "false");
    } else if (text_eq(request->subresource, "approval") && request->object) {
        js_copy_fields(request->object, request->body, "status");
    }
}

static const char *outcome(const json_t *request)
{
    const char *pem = text_unbase64(js_str(request, "status.certificate"), NULL);
    AUTO_IDENTITY struct identity leaf = identity_parse(pem, NULL);
    AUTO_IDENTITY struct identity ca = identity_parse(ca_pem, key_pem);

    if (!leaf.cert)
        return js_str(condition_find(request, "Failed"), "message");
    assert_int_equal(X509_verify(leaf.cert, ca.key), 1);
    assert_int_equal(X509_check_ca(leaf.cert), 0);
    return "signed";
}

static void each_signer_issues_only_its_own_kind(void **state UNUSED)
{
#define KUBELET "kube-apiserver-client-kubelet"
#define NODE "system:nodes", "system:node:n"
    static const struct {
        const char *signer, *group, *name, *alternatives, *usage, *user, *condition, *want;
    } rows[] = {
        {"kube-apiserver-client", "dev", "ann", NULL, "client auth", "", "Approved", "signed"},
        {"kube-apiserver-client", "dev", "ann", NULL, "client auth", "ok", "", ""},
        {"kube-apiserver-client", "dev", "ann", NULL, "client auth", "", "Denied", ""},
        {"kube-apiserver-client", "dev", "ann", NULL, "server auth", "", "Approved",
         "invalid usage for client certificate: server auth"},
        {KUBELET, NODE, NULL, "client auth", "ok", "", "signed"},
        {KUBELET, NODE, "DNS:a", "client auth", "ok", "", ""},
        {KUBELET, "system:masters", "system:node:n", NULL, "client auth", "ok", "", ""},
        {KUBELET, "system:masters", "system:node:n", NULL, "client auth", "", "Approved",
         "subject organization is not system:nodes"},
        {"kubelet-serving", NODE, "IP:10.0.0.1", "server auth", "ok", "", ""},
        {"kubelet-serving", NODE, "IP:10.0.0.1", "server auth", "", "Approved", "signed"},
        {"kubelet-serving", NODE, NULL, "server auth", "", "Approved",
         "DNS or IP subjectAltName is required"},
        {"somebody-else", "dev", "ann", NULL, "client auth", "", "Approved", ""},
    };

    make_authority(&ca_pem, &key_pem);
    EACH_SEED (seed, 0, 3 * COUNT(rows) - 1) {
        size_t i = seed % COUNT(rows);

        keeping_begin(seed, start, answer_reviews);
        keeping_put(REQUESTS, "r",
                    "'spec':{'signerName':'kubernetes.io/%s','request':'%s','username':'%s',"
                    "'usages':['digital signature','%s']},"
                    "'status':{'conditions':[{'type':'%s','status':'True'}]}",
                    rows[i].signer, make_request(rows[i].group, rows[i].name, rows[i].alternatives),
                    rows[i].user, rows[i].usage, rows[i].condition);
        world_expect_quiet("decided");
        expect_text(scratch_printf("row %zu", i), outcome(world_get(TENANT, REQUESTS, "r")),
                    rows[i].want);
        world_end();
    }
}

static void a_kubelet_without_the_right_is_not_approved(void **state UNUSED)
{
    make_authority(&ca_pem, &key_pem);
    keeping_begin(0, start, answer_reviews);
    keeping_put(REQUESTS, "r",
                "'spec':{'signerName':'kubernetes.io/" KUBELET "','request':'%s',"
                "'username':'system:node:n','usages':['digital signature','client auth']}",
                make_request(NODE, NULL));
    world_run_for(HOUR);
    assert_null(js_get(world_get(TENANT, REQUESTS, "r"), "status"));
    world_end();
}

static void a_token_is_minted_once_and_goes_with_its_account(void **state UNUSED)
{
    make_authority(&ca_pem, &key_pem);
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        keeping_begin(seed, start, NULL);
        world_run_for(SECOND);
        keeping_put(&RES_SERVICE_ACCOUNTS, "ns/a", "'secrets':[{'name':'listed'},{'name':'x'}]");
        keeping_put(&RES_SECRETS, "ns/given", TOKEN("a") ",'data':{'token':'bWluZQ=='}");
        keeping_put(&RES_SECRETS, "ns/listed", TOKEN("a"));
        keeping_put(&RES_SECRETS, "ns/plain", "'type':'Opaque'");
        keeping_put(&RES_SECRETS, "ns/stray", TOKEN("nobody"));
        world_expect_quiet("filled");
        expect_text("secrets", keeping_names(&RES_SECRETS), "given listed plain");

        const json_t *tokens = js_select(world_list(TENANT, &RES_SECRETS), "[].data.token");
        expect_json("kept", json_array_get(tokens, 0), "'bWluZQ=='");
        assert_true(text_starts(text_unbase64(js_str(json_array_get(tokens, 1), ""), NULL), "eyJ"));
        world_delete(TENANT, &RES_SECRETS, "ns/listed", 0);
        world_settle();
        expect_json("unlisted", js_get(world_get(TENANT, &RES_SERVICE_ACCOUNTS, "ns/a"), "secrets"),
                    "[{'name':'x'}]");
        world_delete(TENANT, &RES_SERVICE_ACCOUNTS, "ns/a", 0);
        keeping_put(&RES_SERVICE_ACCOUNTS, "ns/a", "'metadata':{'uid':'namesake'}");
        world_settle();
        expect_text("secrets", keeping_names(&RES_SECRETS), "plain");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_signer_issues_only_its_own_kind),
        TEST(a_kubelet_without_the_right_is_not_approved),
        TEST(a_token_is_minted_once_and_goes_with_its_account),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
