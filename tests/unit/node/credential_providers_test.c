/* Image credential providers: their configuration, their answers, and real runs of a script. */
#include "net/jwt.h"
#include "net/loop.h"
#include "node/container/registry.h"
#include "node/credentials/provider_config.h"
#include "node/credentials/provider_protocol.h"
#include "node/credentials/providers.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>
#include <sys/stat.h>

#define V1 "credentialprovider.kubelet.k8s.io/v1"
#define USUAL                                                                                      \
    "{'name': 'p', 'apiVersion': '" V1 "', 'matchImages': ['*.io'], 'defaultCacheDuration': '1m'}"
#define TOKENS(type)                                                                               \
    "'tokenAttributes': {'serviceAccountTokenAudience': 'a', 'requireServiceAccount': true, "      \
    "'cacheType': '" type "'}"
#define RESPONSE(fields)                                                                           \
    "{'kind': 'CredentialProviderResponse', 'apiVersion': '" V1 "', " fields "}"

static json_t *provider_with(const char *fields)
{
    return js_merge_patch(J(USUAL), J("{%s}", fields));
}

static const char *write_config(const char *path, const char *fields)
{
    json_t *config =
        J("{'apiVersion': 'kubelet.config.k8s.io/v1', 'kind': 'CredentialProviderConfig'}");

    chmod(folder_write("bin/p", "#!/bin/sh\ncat >>asked\necho \"$1 $WORD\" >told\ncat answer\n"),
          0755);
    js_append(config, "providers", provider_with(fields));
    return folder_write(path, js_dump(config));
}

static void a_wrong_configuration_is_named(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"'name': '../p'", "providers[0].name must be the name of a program"},
        {"'name': 'q'", "cannot run bin/q"},
        {"'matchImages': []", "matchImages must be a list with at least one item"},
        {"'matchImages': ['https://a.io']", "matchImages[0] must be such as"},
        {"'defaultCacheDuration': null", "defaultCacheDuration must be set"},
        {"'apiVersion': 'v1'", "apiVersion must be one of these"},
        {"'arg': []", "did you mean args?"},
        {"'apiVersion': '" V1 "beta1', " TOKENS("Token"), "since it has tokenAttributes"},
        {TOKENS("Pod"), "cacheType must be one of these"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_null(provider_config_load(write_config("config", rows[i][0]), "bin", &err));
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
    write_config("folder/notes.txt", "");
    assert_null(provider_config_load("folder", "bin", &err));
    expect_contains("empty", err.text, "names no credential provider");
    write_config("folder/a.json", TOKENS("Token"));
    expect_json("folder", js_select(provider_config_load("folder", "bin", &err), "[].program"),
                "['bin/p']");
    write_config("folder/b.yml", "");
    assert_null(provider_config_load("folder", "bin", &err));
    expect_contains("twice", err.text, "b.yml: there is another provider named p");
}

static void images_match_label_by_label(void **state UNUSED)
{
    static const struct {
        const char *pattern, *image;
        bool matches;
    } rows[] = {
        {"*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu-west-1.amazonaws.com/app:1", true},
        {"*.io", "a.b.io/app", false},
        {"app*.a.io", "apps.a.io/app", true},
        {"a.io", "a.io.evil.com/app", false},
        {"a.io", "a.io:5000/app", false},
        {"a.io:5000/team", "a.io:5000/team/app@sha256:00", true},
        {"a.io/team", "a.io/other/team", false},
        {"docker.io/library", "nginx:1", true},
        {"docker.io/library", "docker.io/nginx", true},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        if (provider_applies(J("{'matchImages': ['%s']}", rows[i].pattern), NULL,
                             registry_repository(rows[i].image)) != rows[i].matches)
            fail_msg("%s against %s", rows[i].pattern, rows[i].image);
    assert_false(provider_applies(provider_with(TOKENS("Token")), J("{}"), "a.io/app"));
}

static void answers_are_checked(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"", RESPONSE("'cacheKeyType': 'Image'"), "a.io/app 60000"},
        {"", RESPONSE("'cacheKeyType': 'Registry', 'cacheDuration': '0s'"), "a.io 0"},
        {"", RESPONSE("'cacheKeyType': 'Global', 'cacheDuration': '1h0m0.5s'"), "* 3600500"},
        {"", RESPONSE("'cacheKeyType': 'Pod'"), "its cacheKeyType must be"},
        {"", RESPONSE("'cacheKeyType': 'Image', 'cacheDuration': 5"), "its cacheDuration must be"},
        {"'apiVersion': 'v2'", RESPONSE("'cacheKeyType': 'Image'"),
         "no CredentialProviderResponse"},
        {"", "['hunter2']", "no CredentialProviderResponse"},
        {TOKENS("ServiceAccount"),
         RESPONSE("'cacheKeyType': 'Image', 'auth': {'a.io': {'password': 'TOKEN'}}"),
         "needs cacheType: Token"},
        {TOKENS("Token"),
         RESPONSE("'cacheKeyType': 'Image', 'auth': {'a.io': {'password': 'TOKEN'}}"),
         "a.io/app 8000"},
    };
    const char *claims = js_dump(J("{'iat': 100, 'exp': 110}"));
    const char *token = scratch_printf("e30.%s.c2ln", jwt_base64url(claims, strlen(claims)));

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err;
        const json_t *answer =
            provider_answer(provider_with(rows[i][0]), "a.io/app", token,
                            text_replace(js_dump(J("%s", rows[i][1])), "TOKEN", token), &err);

        expect_contains(rows[i][1],
                        answer ? scratch_printf("%s %s", js_str(answer, "subject"),
                                                js_dump(js_get(answer, "duration")))
                               : err.text,
                        rows[i][2]);
    }
}

static void only_pods_of_one_identity_share_answers(void **state UNUSED)
{
    json_t *by_account = provider_with(TOKENS("ServiceAccount")),
           *by_token = provider_with(TOKENS("Token"));
    const json_t *one = J("{'metadata': {'uid': '1'}}"), *two = J("{'metadata': {'uid': '2'}}");
    const json_t *marked =
        J("{'metadata': {'uid': '1', 'annotations': {'a.io/role': 'r', 'other': 'x'}}}");

    js_set(by_account, "tokenAttributes.optionalServiceAccountAnnotationKeys", J("['a.io/role']"));
    js_set(by_token, "tokenAttributes.requiredServiceAccountAnnotationKeys", J("['a.io/role']"));
    assert_string_equal(provider_scope(by_account, one, one), provider_scope(by_account, two, one));
    assert_string_not_equal(provider_scope(by_account, one, one),
                            provider_scope(by_account, one, two));
    assert_string_not_equal(provider_scope(by_account, one, one),
                            provider_scope(by_account, one, marked));
    assert_string_not_equal(provider_scope(by_account, one, one),
                            provider_scope(by_account, one, NULL));
    assert_string_not_equal(provider_scope(by_token, one, marked),
                            provider_scope(by_token, two, marked));
    expect_json("told", provider_annotations(by_token, marked), "{'a.io/role': 'r'}");
    expect_json("missing", provider_annotations(by_token, one), NULL);
}

static void no_piece_of_a_token_is_logged(void **state UNUSED)
{
    const char *token = "header.0123456789abcdef.signature";

    expect_text("whole", provider_redact(scratch_printf("bad x%sx", token), token), "bad xTOKENx");
    expect_text("cut", provider_redact("exit code 1: cdef.signature}", token),
                "exit code 1: TOKEN}");
}

static struct node node;
static size_t awaited;

static void on_found(void *arg UNUSED, json_t *credentials)
{
    expect_json("the closest first", js_select(credentials, "[].password"), "['near', 'far']");
    if (!--awaited)
        loop_stop();
}

static struct credential_lookup *look_up(const char *image)
{
    awaited++;
    return providers_look_up(&node, J("{}"), image, on_found, NULL);
}

static void begin(const char *caching)
{
    node.options.credential_providers = provider_config_load(
        write_config("config", "'args': ['a b'], 'env': [{'name': 'WORD', 'value': '$c'}]"), "bin",
        &(struct err){0});
    folder_write("asked", "");
    folder_write("answer",
                 js_dump(J(RESPONSE("%s, 'auth': {'*.io': {'password': 'far'}, 'other.com': {}, "
                                    "'*.io/team': {'password': 'near'}}"),
                           caching)));
    assert_true(providers_start(&node, NULL));
}

static void end(void)
{
    providers_stop(&node);
    loop_free();
}

static void answers_are_kept_as_they_ask(void **state UNUSED)
{
    static const struct {
        const char *caching;
        size_t runs;
    } rows[] = {
        {"'cacheKeyType': 'Global'", 1},
        {"'cacheKeyType': 'Registry'", 2},
        {"'cacheKeyType': 'Image'", 3},
        {"'cacheKeyType': 'Global', 'cacheDuration': '0s'", 4},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *images = "a.io/team/app:1 a.io/team/app:2 a.io/team/db:1 b.io/team/app:1";

        begin(rows[i].caching);
        for (const char *image; (image = text_next(&images, ' '));) {
            look_up(image);
            loop_run();
        }
        assert_int_equal(count_in(folder_read("asked"), "\n"), rows[i].runs);
        expect_text("its words", folder_read("told"), "a b $c\n");
        end();
    }
}

static void cancel(void *lookup)
{
    providers_cancel(lookup);
    awaited--;
}

static void pulls_at_once_share_a_run_and_outlast_its_starter(void **state UNUSED)
{
    begin("'cacheKeyType': 'Image', 'cacheDuration': '0s'");
    look_up("a.io/team/app:1");
    look_up("a.io/team/app:2");
    loop_run();
    expect_json("one request", js_parse_text(folder_read("asked")),
                "{'apiVersion': '" V1
                "', 'kind': 'CredentialProviderRequest', 'image': 'a.io/team/app'}");

    struct timer soon = {cancel, look_up("a.io/team/app:1")};
    look_up("a.io/team/app:2");
    timer_start(&soon, 0);
    loop_run();
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_wrong_configuration_is_named),
        TEST(images_match_label_by_label),
        TEST(answers_are_checked),
        TEST(only_pods_of_one_identity_share_answers),
        TEST(no_piece_of_a_token_is_logged),
        TEST(answers_are_kept_as_they_ask),
        TEST(pulls_at_once_share_a_run_and_outlast_its_starter),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
