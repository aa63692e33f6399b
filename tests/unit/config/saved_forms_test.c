/* A kubeconfig or a --config file means the same however it was saved. */
#include "config/config.h"
#include "kube/kubeconfig.h"
#include "support/expect.h"
#include "support/folder.h"

#define BOM "\xef\xbb\xbf"

/* Each of `texts` as it is, with a BOM, with CRLF, and with both. */
static json_t *saved_forms(const char *const *texts)
{
    json_t *forms = json_array();

    for (; *texts; texts++) {
        const char *windows = text_replace(*texts, "\n", "\r\n");

        json_array_extend(forms, json_pack("[ssss]", *texts, scratch_printf(BOM "%s", *texts),
                                           windows, scratch_printf(BOM "%s", windows)));
    }
    return forms;
}

static void a_kubeconfig(void **state UNUSED)
{
    const char *const texts[] = {
        "current-context: x\n"
        "contexts:\n- name: x\n  context:\n    cluster: c\n    user: u\n    namespace: ns\n"
        "clusters:\n- name: c\n  cluster:\n    server: https://a\n"
        "users:\n- name: u\n  user:\n    token: t\n",

        "# mine\n---\ncurrent-context: &name x # the only one\n"
        "clusters:\n- name: d\n  cluster: &both\n    server: https://a\n"
        "- name: c\n  cluster:\n    <<: *both\n"
        "contexts: [{name: *name, context: {cluster: c, user: u, namespace: ns}}]\n"
        "users: [{name: u, user: {token: t}}]\n",

        "{\n\t\"current-context\": \"x\",\n\t\"contexts\": [{\"name\": \"x\", \"context\": "
        "{\"cluster\": \"c\", \"user\": \"u\", \"namespace\": \"ns\"}}],\n"
        "\t\"clusters\": [{\"name\": \"c\", \"cluster\": {\"server\": \"https:\\/\\/a\"}}],\n"
        "\t\"users\": [{\"name\": \"u\", \"user\": {\"token\": \"t\"}}]\n}\n",
        NULL,
    };

    JS_EACH (form, saved_forms(texts)) {
        const char *text = js_str(form, "");
        struct kubeconfig config;
        struct err err;

        if (!kubeconfig_load(&config, folder_write("k", text), NULL, &err))
            fail_msg("%s: %s", text, err.text);
        expect_text(text, scratch_printf("%s %s %s", config.server, config.namespace, config.token),
                    "https://a ns t");
        kubeconfig_free(&config);
    }
}

static void a_configuration(void **state UNUSED)
{
    const char *const texts[] = {
        "dns:\n  zone: a.example\n  clients:\n  - 10.0.0.0/8\n"
        "isolation:\n  egress:\n    cluster:\n    - 10.0.0.0/8\n",

        "# mine\ndns:\n  zone: a.example # not the default\n  clients: &ours [10.0.0.0/8]\n"
        "isolation: {egress: {cluster: *ours}}\n",

        "{\n\t\"dns\": {\"zone\": \"a.example\", \"clients\": [\"10.0.0.0/8\"]},\n"
        "\t\"isolation\": {\"egress\": {\"cluster\": [\"10.0.0.0/8\"]}}\n}\n",
        NULL,
    };
    struct err err;
    const json_t *clean = config_load(folder_write("c", texts[0]), &err);

    expect_text("zone", js_str(clean, "dns.zone"), "a.example");
    JS_EACH (form, saved_forms(texts))
        if (!json_equal(config_load(folder_write("c", js_str(form, "")), &err), clean))
            fail_msg("it reads differently: %s", js_str(form, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_kubeconfig), TEST(a_configuration)};

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
