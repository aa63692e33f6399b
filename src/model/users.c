#include "model/users.h"

#include "model/pod.h"

int64_t pod_common_user(const json_t *pod)
{
    int64_t usual = js_int_or(pod, "spec.securityContext.runAsUser", -1), common = -1;

    JS_EACH (container, pod_sized_containers(pod)) {
        int64_t user = js_int_or(container, "securityContext.runAsUser", usual);

        if (container_index && user != common)
            return -1;
        common = user;
    }
    return common;
}
