/* In the simulated world, a kubelet's page is the path /kubelet/PAGE of its cluster's server. */
#include "kube/streams/kubelet_get.h"

struct kubelet_get *__wrap_kubelet_get_start(struct kube_client *client,
                                             const struct kubelet_request *request);
void __wrap_kubelet_get_cancel(struct kubelet_get *get);

struct kubelet_get *__wrap_kubelet_get_start(struct kube_client *client,
                                             const struct kubelet_request *request)
{
    const char *path = scratch_printf("/kubelet%s", request->path);

    return (struct kubelet_get *)kube_send(
        client,
        &(struct kube_request){.path = path, .on_done = request->on_done, .arg = request->arg});
}

void __wrap_kubelet_get_cancel(struct kubelet_get *get)
{
    if (get)
        kube_cancel((struct kube_call *)get);
}
