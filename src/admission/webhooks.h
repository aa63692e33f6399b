/* Keeps the tenant's webhook configurations, which send requests to the hooks of admission.h. */
#pragma once

#include "admission/admission.h"
#include "reconcile/reconciler.h"

#define WEBHOOKS_NAME "sublet"

extern const struct resource RES_MUTATING_WEBHOOKS, RES_VALIDATING_WEBHOOKS;

struct webhooks_options {
    struct executor *executor;
    struct cluster *tenant;
    struct admission *admission;
    const char *ca_pem; /* it must last as long as the executor */
    /* Once, when the API server is known to call the hooks, or is found unwilling to. */
    void (*on_in_force)(void *arg);
    void *arg;
};

/* After the last `admission_register`. */
void webhooks_start(const struct webhooks_options *options);
