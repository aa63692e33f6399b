/* Installs the API's CustomResourceDefinitions, and keeps them as this release has them. */
#pragma once

#include "reconcile/reconciler.h"

void definitions_start(struct executor *executor, struct cluster *host);
