/* The defaults of a tenant's settings that depend on its host. */
#pragma once

#include "kube/session.h"
#include "spec/settle.h"

bool host_defaults_learn(struct session *session, struct settings_choice *choice, struct err *err);
