#include "node/cri/features.h"

#include <string.h>

/* A handler reports some features by a flag. For the others, only the runtime's version tells. */
static const struct {
    const char *noun, *needs;
    const char *flag;
    const char *containerd, *cri_o;
} features[] = {
    [FEATURE_IMAGE_VOLUMES] = {"image volumes", "containerd 2.1", NULL, "2.1", "1.31"},
    [FEATURE_IMAGE_SUBPATHS] = {"subPaths in image volumes", "containerd 2.2", NULL, "2.2", "1.33"},
    [FEATURE_RECURSIVE_READ_ONLY] = {"recursively read-only mounts", "containerd 2.0 and runc 1.1",
                                     "features.recursive_read_only_mounts"},
    [FEATURE_USER_NAMESPACES] = {"user namespaces (hostUsers: false)",
                                 "containerd 2.0 and runc 1.2", "features.user_namespaces"},
};

static bool is_at_least(const json_t *traits, const char *name, const char *least)
{
    const char *version = js_str(traits, "runtime_version");

    return js_is(traits, "runtime_name", name) &&
           strverscmp(version + (*version == 'v'), least) >= 0;
}

bool features_has(const json_t *traits, const char *handler, enum feature feature)
{
    if (!features[feature].flag)
        return is_at_least(traits, "containerd", features[feature].containerd) ||
               is_at_least(traits, "cri-o", features[feature].cri_o);
    JS_EACH (each, js_get(traits, "runtime_handlers"))
        if ((!handler || js_is(each, "name", handler)) && js_bool(each, features[feature].flag))
            return true;
    return false;
}

const char *features_lack(const json_t *traits, const char *handler, enum feature feature)
{
    if (features_has(traits, handler, feature))
        return NULL;
    return scratch_printf("the container runtime, %s %s%s, has no %s; they need %s, or later",
                          js_str(traits, "runtime_name"), js_str(traits, "runtime_version"),
                          handler && *handler ? scratch_printf(" with the handler %s", handler)
                                              : "",
                          features[feature].noun, features[feature].needs);
}

void features_describe(json_t *node, const json_t *traits, int minor)
{
    if (minor < 33 || !json_object_size(traits))
        return;
    js_del_fields(node, "status.runtimeHandlers status.features");
    JS_EACH (handler, js_get(traits, "runtime_handlers")) {
        const char *name = js_str(handler, "name");

        js_append(node, "status.runtimeHandlers",
                  json_pack("{ss s{sb sb}}", "name", name, "features", "recursiveReadOnlyMounts",
                            features_has(traits, name, FEATURE_RECURSIVE_READ_ONLY),
                            "userNamespaces", features_has(traits, name, FEATURE_USER_NAMESPACES)));
    }
    js_sort_by(js_get(node, "status.runtimeHandlers"), "name");
    js_set(node, "status.features.supplementalGroupsPolicy",
           js_get(traits, "features.supplemental_groups_policy"));
}

json_t *features_declared(int minor)
{
    return minor < 35 ? NULL
                      : json_pack("[ss]", "InPlacePodVerticalScalingInitContainers",
                                  "RestartAllContainersOnContainerExits");
}
