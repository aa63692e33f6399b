#include "kube/kubeconfig.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>

#define PEM "-----BEGIN X-----"
#define PEM_DATA "LS0tLS1CRUdJTiBYLS0tLS0="
#define SERVER "server: 'https://a'"
#define EXEC "apiVersion: client.authentication.k8s.io/v1, command: login"

static struct kubeconfig config;
static struct err err;

static const char *write_config(const char *path, const char *cluster, const char *user)
{
    return folder_write(
        path,
        scratch_printf("current-context: x\n"
                       "contexts: [{name: x, context: {cluster: c, user: u, namespace: ns}}]\n"
                       "clusters: [{name: c, cluster: {%s}}]\n"
                       "users: [{name: u, user: {%s}}]\n",
                       cluster, user));
}

static void load(const char *path, const char *context)
{
    kubeconfig_free(&config);
    if (!kubeconfig_load(&config, path, context, &err))
        fail_msg("%s", err.text);
}

static void expect_refusal(const char *path, const char *context, const char *want)
{
    kubeconfig_free(&config);
    expect_contains(want, kubeconfig_load(&config, path, context, &err) ? "accepted" : err.text,
                    want);
    assert_null(strstr(err.text, "SECRET"));
    assert_null(strchr(err.text, '\n'));
}

static void inline_settings_are_read(void **state UNUSED)
{
    load(write_config("k",
                      "server: 'a:6443/prefix/', tls-server-name: b, proxy-url: 'socks5://p:1', "
                      "certificate-authority-data: " PEM_DATA,
                      "token: t, as: ann, as-groups: [dev], as-user-extra: {a/b: [c]}"),
         NULL);
    expect_text("server", config.server, "https://a:6443/prefix");
    expect_text("name", config.tls_server_name, "b");
    expect_text("proxy", config.proxy_url, "socks5://p:1");
    expect_text("CA", config.ca_pem, PEM);
    expect_text("token", config.token, "t");
    expect_text("namespace", config.namespace, "ns");
    expect_json("as", config.impersonation,
                "['Impersonate-User: ann','Impersonate-Group: dev','Impersonate-Extra-a%2Fb: c']");
    assert_null(config.cert_pem);
}

static void lists_merge_as_in_kubectl(void **state UNUSED)
{
    folder_write("one/ca.crt", PEM);
    folder_write("two/token", "t");
    folder_write("empty", "");
    folder_write(
        "one/k",
        "clusters: [{name: c, cluster: {server: 'https://first', certificate-authority: ca.crt}}]");
    write_config("two/k", "server: 'https://second', tls-server-name: lost",
                 "tokenFile: token, exec: {apiVersion: client.authentication.k8s.io/v1beta1, "
                 "command: bin/login}");
    folder_write("three", "current-context: z\ncontexts: [{name: z, context: {cluster: c}}]");
    setenv("KUBECONFIG", ":absent:empty:one/k::two/k:three", 1);

    load(NULL, NULL);
    expect_text("the first cluster wins", config.server, "https://first");
    assert_null(config.tls_server_name);
    expect_text("beside its own file", config.ca_file, folder_path("one/ca.crt"));
    expect_text("beside its own file", config.token_file, folder_path("two/token"));
    expect_text("command", js_str(config.exec, "command"), folder_path("two/bin/login"));
    load(NULL, "z");
    assert_null(config.token_file);
    expect_refusal(NULL, "w", "no context is named \"w\"; choose from: x, z");
}

static void home_is_used_only_without_a_list(void **state UNUSED)
{
    write_config("home/.kube/config", "server: 'https://home'", "");
    setenv("HOME", folder_path("home"), 1);
    unsetenv("KUBERNETES_SERVICE_HOST");
    setenv("KUBECONFIG", "absent", 1);
    expect_refusal(NULL, NULL, "there is none at absent");
    expect_refusal("absent", NULL, "read absent: No such file or directory; check the path");
    unsetenv("KUBECONFIG");
    load(NULL, NULL);
    expect_text("server", config.server, "https://home");
}

static void a_pod_uses_its_service_account(void **state UNUSED)
{
    kubeconfig_free(&config);
    setenv("KUBERNETES_SERVICE_HOST", "fd00::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "8443", 1);
    assert_false(kubeconfig_load_in_cluster(&config, folder_path("account"), &err));
    expect_contains("no token", err.text, "automountServiceAccountToken");

    folder_write("account/token", "t");
    folder_write("account/namespace", "blue\n");
    assert_true(kubeconfig_load_in_cluster(&config, folder_path("account"), &err));
    expect_text("server", config.server, "https://[fd00::1]:8443");
    expect_text("namespace", config.namespace, "blue");
    expect_text("token", config.token_file, folder_path("account/token"));
    expect_text("CA", config.ca_file, folder_path("account/ca.crt"));
}

static void broken_entries_name_cause_and_remedy(void **state UNUSED)
{
    static const struct {
        const char *cluster, *user, *want;
    } rows[] = {
        {"", "", "kubeconfig: k: cluster \"c\": has no server; set it"},
        {"server: 'ftp://SECRET'", "", "server is not a valid URL"},
        {SERVER ", proxy-url: 'ftp://u:SECRET@p'", "", "proxy-url is not a valid URL"},
        {SERVER ", insecure-skip-tls-verify: 'true'", "", "must be true or false"},
        {SERVER ", insecure-skip-tls-verify: true, certificate-authority: k", "", "keep one"},
        {SERVER ", certificate-authority: k, certificate-authority-data: " PEM_DATA, "",
         "keep one"},
        {SERVER ", certificate-authority: gone", "",
         "gone: No such file or directory; correct the path"},
        {SERVER ", certificate-authority-data: DATA+OMITTED", "", "kubectl config view --raw"},
        {SERVER, "client-key-data: SECRET",
         "user \"u\": client-key-data is not a PEM file in base64"},
        {SERVER, "client-certificate-data: " PEM_DATA, "set both"},
        {SERVER, "token: 123", "token must be text; put it in quotes"},
        {SERVER, "token: REDACTED", "kubectl config view --raw"},
        {SERVER, "username: a, password: SECRET", "takes no passwords"},
        {SERVER, "auth-provider: {name: gcp}", "auth-provider is not supported"},
        {SERVER, "exec: {}", "exec has no command"},
        {SERVER, "exec: {command: a, apiVersion: client.authentication.k8s.io/v1alpha1}",
         "exec.apiVersion must be"},
        {SERVER, "exec: {" EXEC ", args: SECRET}", "exec.args must be a list"},
        {SERVER, "exec: {" EXEC ", env: [A=SECRET]}", "needs a name and a value"},
        {SERVER, "exec: {" EXEC ", interactiveMode: Always}", "demands a terminal"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refusal(write_config("k", rows[i].cluster, rows[i].user), NULL, rows[i].want);
}

static void broken_files_name_cause_and_remedy(void **state UNUSED)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"", "no current-context is set; add one with `kubectl config set-context`"},
        {"SECRET", "k is not a kubeconfig"},
        {"kind: Pod", "k is not a kubeconfig"},
        {"a: 1\nb: c: SECRET", "k: line 2: invalid YAML"},
        {"\nusers: {name: a}", "line 2: users must be a list"},
        {"users:\n- name: a\n- user: {}", "line 3: this user needs a name"},
        {"users:\n- name: a\n- name: a", "line 3: this user needs a name of its own"},
        {"current-context: x\ncontexts: [{name: x, context: {cluster: \"a\\nb\"}}]",
         "no cluster is named \"a\\nb\""},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refusal(folder_write("k", rows[i].text), NULL, rows[i].want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(inline_settings_are_read),
        TEST(lists_merge_as_in_kubectl),
        TEST(home_is_used_only_without_a_list),
        TEST(a_pod_uses_its_service_account),
        TEST(broken_entries_name_cause_and_remedy),
        TEST(broken_files_name_cause_and_remedy),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
