/* JSON and YAML, and the files that are written in them. */
#include "base/file.h"
#include "base/jsonplain.h"
#include "base/jsonscan.h"
#include "base/yaml.h"
#include "config/config.h"
#include "convert/vcluster.h"
#include "fuzz/fuzz.h"
#include "inspect/changes.h"
#include "kube/kubeconfig.h"
#include "kube/kubeconfig_edit.h"
#include "kube/kubeconfig_make.h"
#include "node/container/registry.h"
#include "node/pod/static_pod.h"
#include "spec/settings.h"

#include <string.h>
#include <unistd.h>

static void read_json(struct span text)
{
    const json_t *plain = json_read_plain(text.start, text.len);
    const json_t *tree = json_loadb(text.start, text.len, JSON_READ_FLAGS, NULL);
    struct span items = scan_get(text, "items"), rest = scan_without(text, "metadata.name");

    REQUIRE(!plain || json_equal(plain, tree));
    REQUIRE(strlen(scan_str(text, "metadata.name")) <= text.len);
    for (struct span item = {0}; scan_next_item(items, &item);)
        REQUIRE(item.start + item.len <= text.start + text.len);
    if (!json_is_object(plain))
        return;
    REQUIRE(*text.start != '{' || !scan_is_cut_short(text));
    REQUIRE(js_parse(rest.start, rest.len, NULL));

    const char *written = js_dump_like_go(tree);
    REQUIRE(json_equal(js_parse(written, strlen(written), NULL), tree));
}

static void read_objects(const json_t *tree)
{
    const json_t *before = js_get(tree, "before"), *after = js_get(tree, "after");
    struct err err = {0};

    REQUIRE(static_pod_from(tree, "manifest", "node", &err) || *err.text);
    registry_credentials("registry.example/team/app:1", js_get(tree, "secrets"));
    if (!json_is_object(before) || !json_is_object(after))
        return;
    REQUIRE(!changes_between(after, after, 0));
    for (struct change *each = changes_between(before, after, 0); each; each = each->next) {
        REQUIRE(changes_path(each->at));
        changes_owner(after, each->at);
        changes_essence(each->after, 0);
    }
}

/* An edit that is accepted must leave the current context as it was. */
static void edit_kubeconfig(struct span text, const struct kubeconfig *before)
{
    const char *path = scratch_printf("/dev/shm/sublet-fuzz-%d", getpid());
    const json_t *one = kubeconfig_of_one("added", "https://added.example", "ca", json_object());
    struct kubeconfig after;
    struct err err = {0};

    REQUIRE(file_replace(path, text.start, text.len, 0600, &err));
    if (kubeconfig_add(path, one, "fuzz", &err) && kubeconfig_load(&after, path, NULL, &err)) {
        REQUIRE(text_eq(after.server, before->server));
        kubeconfig_free(&after);
        REQUIRE(kubeconfig_remove(path, one, &err));
    }
    unlink(path);
}

static void read_files(struct span text)
{
    const char *path = fuzz_file((const uint8_t *)text.start, text.len);
    struct kubeconfig kubeconfig;
    struct err err = {0};

    REQUIRE(config_load(path, &err) || *err.text);
    REQUIRE(settings_read(path, &err) || *err.text);
    if (kubeconfig_load(&kubeconfig, path, NULL, &err)) {
        REQUIRE(kubeconfig.server);
        edit_kubeconfig(text, &kubeconfig);
        kubeconfig_free(&kubeconfig);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    struct span text = {(const char *)bytes, len};
    struct yaml_tree tree;
    struct err err;

    read_json(text);
    if (yaml_parse(&tree, text.start, len, &err) && json_is_object(tree.root)) {
        read_objects(tree.root);
        read_files(text);

        const json_t *converted = vcluster_convert(&tree, &err);
        REQUIRE(!converted || settings_check(js_get(converted, "settings"), &err));
    }
    return 0;
}
