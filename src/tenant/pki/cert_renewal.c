#include "tenant/pki/cert_renewal.h"

#include "base/clock.h"
#include "base/int.h"
#include "base/log.h"
#include "net/loop.h"
#include "tenant/control/proxy_setup.h"
#include "tenant/lifecycle.h"
#include "tenant/pki/certs.h"
#include "tenant/publisher.h"

/* Timers do not follow a clock that jumps. */
#define LONGEST_WAIT (24 * HOUR)

struct cert_renewal {
    struct timer timer;
    bool renewing;
    /* What a renewal hands to the loop. */
    int64_t wait;
    char *admin_cert, *admin_key;
};

/* The children read renewed files by themselves. Old certificates stay valid until their end. */
static void renew(void *arg)
{
    struct tenant *tenant = arg;
    struct cert_renewal *self = tenant->cert_renewal;
    struct pki_pair pair;
    struct err err;

    if (certs_renew(tenant, &pair, &err)) {
        self->admin_cert = xstrdup(pair.cert);
        self->admin_key = xstrdup(pair.key);
        self->wait = certs_until_first_is_due(tenant);
    } else {
        log_warn("renew certificates: %s", err.text);
        self->wait = HOUR;
    }
}

static void on_renewed(void *arg)
{
    struct tenant *tenant = arg;
    struct cert_renewal *self = tenant->cert_renewal;

    if (self->admin_cert)
        publisher_set_admin(tenant, self->admin_cert, self->admin_key);
    xreplace(&self->admin_cert, NULL);
    xreplace(&self->admin_key, NULL);
    proxy_setup_reload(tenant);
    self->renewing = false;
    timer_start(&self->timer, int_min(self->wait, LONGEST_WAIT) + SECOND);
}

static void on_renewal_due(void *arg)
{
    struct tenant *tenant = arg;

    tenant->cert_renewal->renewing = true;
    loop_offload(renew, on_renewed, tenant);
}

bool cert_renewal_start(struct tenant *tenant, struct err *err UNUSED)
{
    tenant->cert_renewal = tenant_alloc(tenant, sizeof *tenant->cert_renewal);
    tenant->cert_renewal->timer = (struct timer){on_renewal_due, tenant};
    timer_start(&tenant->cert_renewal->timer, 0);
    return true;
}

void cert_renewal_stop(struct tenant *tenant)
{
    while (tenant->cert_renewal->renewing)
        lifecycle_wait(tenant);
    timer_stop(&tenant->cert_renewal->timer);
}

bool cert_renewal_is_running(const struct tenant *tenant)
{
    return tenant->cert_renewal && tenant->cert_renewal->renewing;
}

void cert_renewal_hasten(struct tenant *tenant)
{
    if (tenant->cert_renewal)
        timer_start(&tenant->cert_renewal->timer, 0);
}
