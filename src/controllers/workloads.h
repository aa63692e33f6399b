/* The controllers that keep pods running from a template. */
#pragma once

#include "controllers/controllers.h"

/* ReplicaSets and ReplicationControllers. */
void replicaset_start(const struct controllers *controllers);
void deployment_start(const struct controllers *controllers);
void statefulset_start(const struct controllers *controllers);
void daemonset_start(const struct controllers *controllers);
