#include "config/config.h"
#include "support/expect.h"
#include "sync/to_host/annotations.h"

#define NGINX "nginx.ingress.kubernetes.io/"
#define ALL "{'annotations':{'presets':['aws','cert-manager','external-dns','nginx']}}"
#define BLUE_ONLY "{'annotations':{'allow':['*']},'isolation':{'hostnames':['*.blue.test']}}"

static json_t *to_host(const char *config, const json_t *original)
{
    struct err err;
    const struct syncer syncer = {
        .name = "blue",
        .host = &(struct cluster){.namespace = "h"},
        .config = js_merge_patch(config_load(NULL, &err), J("%s", config)),
    };
    json_t *copy = obj_new(&RES_SERVICES, "h", "copy");

    annotations_to_host(NULL, &syncer, copy, original);
    return copy;
}

static void only_permitted_keys_pass(void **state UNUSED)
{
    const char *name = names_host("blue", "ns", "x"), *key = key_join("h", name);
    const struct {
        const char *config, *key, *value, *want;
    } rows[] = {
        {"{}", NGINX "rewrite-target", "/$2", "/$2"},
        {"{}", NGINX "rewrite-target", "/; return 200", NULL},
        {"{}", NGINX "proxy-body-size", "512m", "512m"},
        {"{}", NGINX "proxy-body-size", "0", "4096m"},
        {"{}", NGINX "proxy-body-size", "5G", "4096m"},
        {"{}", NGINX "proxy-body-size", "99999999999999999999999g", "4096m"},
        {"{'isolation':{'ingress':{'maxBodySize':0}}}", NGINX "proxy-body-size", "0", "0"},
        {"{}", NGINX "proxy-buffer-size", "256k", "256k"},
        {"{}", NGINX "client-body-buffer-size", "1025k", "1m"},
        {"{}", NGINX "proxy-buffer-size", "1 m", NULL},
        {"{}", NGINX "proxy-buffers-number", "1000", "32"},
        {"{}", NGINX "proxy-buffering", "on", "on"},
        {"{}", NGINX "proxy-read-timeout", "3600", "3600"},
        {"{}", NGINX "proxy-read-timeout", "3601", "3600"},
        {"{}", NGINX "proxy-send-timeout", "1y", NULL},
        {"{}", NGINX "server-alias", "a.blue.test", NULL},
        {BLUE_ONLY, NGINX "server-alias", ".blue.test", NULL},
        {"{}", NGINX "auth-secret", "x", key},
        {"{}", NGINX "auth-tls-secret", "ns/x", key},
        {"{}", NGINX "proxy-ssl-secret", "h/x", key_join("h", names_host("blue", "h", "x"))},
        {"{}", NGINX "default-backend", "x", name},
        {"{}", "cert-manager.io/cluster-issuer", "x", NULL},
        {"{}", "example.com/a", "x", NULL},
        {"{'annotations':{'presets':[]}}", NGINX "use-regex", "true", NULL},
        {ALL, "cert-manager.io/cluster-issuer", "x", "x"},
        {ALL, "cert-manager.io/issuer", "x", name},
        {ALL, "service.beta.kubernetes.io/aws-load-balancer-type", "nlb", "nlb"},
        {ALL, "alb.ingress.kubernetes.io/group.name", "x", NULL},
        {ALL, NGINX "server-snippet", "x", NULL},
        {BLUE_ONLY, "example.com/a", "x", "x"},
        {BLUE_ONLY, NGINX "auth-url", "x", NULL},
        {BLUE_ONLY, "haproxy.org/backend-config-snippet", "x", NULL},
        {BLUE_ONLY, "sublet.dev/uid", "x", NULL},
        {BLUE_ONLY, "external-dns.kubernetes.io/hostname", "a.blue.test", "a.blue.test"},
        {BLUE_ONLY, "external-dns.kubernetes.io/hostname", "red.test", NULL},
        {BLUE_ONLY, "external-dns.kubernetes.io/target", "x", NULL},
        {BLUE_ONLY, "external-dns.alpha.kubernetes.io/target", "x", NULL},
        {ALL, "external-dns.kubernetes.io/ttl", "60", "60"},
        {ALL, "external-dns.alpha.kubernetes.io/ttl", "60", "60"},
        {BLUE_ONLY, "external-dns.alpha.kubernetes.io/hostname", "a.blue.test", "a.blue.test"},
        {BLUE_ONLY, "external-dns.alpha.kubernetes.io/hostname", "red.test,a.blue.test", NULL},
        {BLUE_ONLY, NGINX "server-alias", "red.test\ta.blue.test", NULL},
        {"{'annotations':{'allow':['" NGINX "server-snippet']}}", NGINX "server-snippet", "x;",
         "x;"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *original = obj_new(&RES_SERVICES, "ns", "web");

        obj_set_annotation(original, rows[i].key, rows[i].value);
        expect_text(rows[i].key, obj_annotation(to_host(rows[i].config, original), rows[i].key),
                    rows[i].want);
    }
}

static void named_secrets_are_found_on_both_sides(void **state UNUSED)
{
    const json_t *original =
        J("{'metadata':{'namespace':'ns','annotations':{'" NGINX "auth-secret':'x','a':'b'}}}");
    json_t *found = json_array();

    annotations_index_references(original, found);
    annotations_index_references(to_host("{}", original), found);
    expect_json("references", found,
                scratch_printf("['Secret ns/x','Secret h/%s']", names_host("blue", "ns", "x")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_permitted_keys_pass),
        TEST(named_secrets_are_found_on_both_sides),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
