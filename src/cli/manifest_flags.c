#include "cli/manifest_flags.h"

#include "base/buf.h"
#include "base/file.h"
#include "base/yaml.h"
#include "config/checks.h"
#include "config/manifests.h"

#include <string.h>

enum {
    MAX_NAME = 63
};

/* "dir/My_App.v2.yaml" gives "my-app-v2". */
static const char *name_of(const char *path)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(file, '.');
    const char *rest = dot ? scratch_strndup(file, (size_t)(dot - file)) : file;
    json_t *words = json_array();

    rest = text_cut(text_lower(rest), MAX_NAME);
    while (*(rest += strcspn(rest, LETTERS))) {
        js_add_str(words, scratch_strndup(rest, strspn(rest, LETTERS)));
        rest += strspn(rest, LETTERS);
    }
    return json_array_size(words) ? js_join(words, "-") : "manifest";
}

static json_t *read_content(const char *path, struct err *err)
{
    AUTO_BUF struct buf text = {0};

    if (!file_read(path, YAML_MAX_BYTES, &text, err))
        return NULL;

    json_t *objects = manifests_parse(buf_str(&text), text.len, err);
    json_t *content = json_stringn(buf_str(&text), text.len);
    if (!objects) {
        err_wrap(err, "%s", path);
        return NULL;
    }
    /* Settings are UTF-8, and PowerShell saves UTF-16. */
    return content ? content
                   : js_string(yaml_dump(json_pack("{ss ss so}", "apiVersion", "v1", "kind", "List",
                                                   "items", objects)));
}

bool manifest_flags_take(const char *files, const char *policy, json_t *given, struct err *err)
{
    if (files && !*files)
        js_set(given, MANIFESTS_KEY, json_null());
    for (const char *path; files && (path = text_next(&files, ','));) {
        json_t *content = read_content(text_eq(path, "-") ? "/dev/stdin" : path, err);
        const char *name = name_of(path);

        if (!content)
            return false;
        if (js_get(js_entry(given, MANIFESTS_KEY, name), "content"))
            return err_set(err, ERR_USAGE, "there is a manifest named %s already; rename %s", name,
                           path);
        js_set_entry(given, MANIFESTS_KEY, name,
                     json_pack("{so ss}", "content", content, "policy", policy));
    }

    const char *expected = manifests_check(js_get(given, MANIFESTS_KEY));
    return !expected || err_set(err, ERR_INVALID, "the files must be %s", expected);
}
