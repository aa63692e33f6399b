#include "admin/host_defaults.h"

#include "contract/host_addons.h"

bool host_defaults_learn(struct session *session, struct settings_choice *choice, struct err *err)
{
    choice->host_chooses_user =
        session_send(session, (struct kube_request){.path = OPENSHIFT_SECURITY_PATH}, err) != NULL;
    return choice->host_chooses_user || session->status == STATUS_NOT_FOUND ||
           session->status == STATUS_FORBIDDEN;
}
