#include "node/join/cert_rotation.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/log.h"
#include "net/certificate.h"
#include "net/loop.h"
#include "node/join/csr.h"
#include "node/join/joining.h"
#include "node/resources/machine.h"
#include "node/server/port.h"

struct kept {
    struct node *node;
    const char *file;
    bool serves;
    int64_t due;
    unsigned failures;
    struct timer timer;
    struct csr *csr;
};

struct cert_rotation {
    struct kept certificates[2];
};

static int64_t millis_of(const ASN1_TIME *time)
{
    struct tm parts = {0};

    ASN1_TIME_to_tm(time, &parts);
    return timegm(&parts) * SECOND;
}

static bool names_machine(const struct node *node, X509 *cert)
{
    JS_EACH (ip, machine_addresses(node))
        if (X509_check_ip_asc(cert, js_str(ip, ""), 0) != 1)
            return false;
    return true;
}

/* A signer dates a certificate back, so a short one may seem old at once. */
static void adopt(struct kept *kept, const char *pem, bool is_fresh)
{
    AUTO_IDENTITY struct identity own = identity_parse(pem, pem);
    int64_t now = clock_now();

    kept->due = now;
    if (!own.cert || (kept->serves && !port_use_certificate(kept->node, pem, &(struct err){0})))
        return;

    int64_t start = millis_of(X509_get0_notBefore(own.cert));
    int64_t end = millis_of(X509_get0_notAfter(own.cert));
    if (is_fresh || !kept->serves || names_machine(kept->node, own.cert))
        kept->due = start + (end - start) / 100 * (70 + (int64_t)random_below(21));
    if (is_fresh)
        kept->due = int_max(kept->due, now + (end > now ? (end - now) / 2 : MINUTE));
}

static void check(void *arg);

static void on_done(void *arg, const char *pem, const char *failure)
{
    struct kept *kept = arg;
    const char *which = kept->serves ? "serving" : "client";

    kept->csr = NULL;
    if (failure) {
        log_warn("get a %s certificate: %s", which, failure);
        kept->due = clock_now() + clock_backoff(kept->failures++, 10 * SECOND, 10 * MINUTE);
    } else {
        log_info("got a new %s certificate", which);
        kept->failures = 0;
        adopt(kept, pem, true);
    }
    check(kept);
}

/* At least hourly, since timers stand still while a machine is suspended. */
static void check(void *arg)
{
    struct kept *kept = arg;
    struct node *node = kept->node;

    if (kept->due > clock_now())
        timer_start(&kept->timer, int_min(kept->due - clock_now(), HOUR));
    else
        kept->csr = csr_start(&(struct csr_options){node->client, node->options.name,
                                                    kept->serves ? machine_addresses(node) : NULL,
                                                    joining_path(node, kept->file), on_done, kept});
}

bool cert_rotation_start(struct node *node, struct err *err UNUSED)
{
    SCRATCH;

    node->cert_rotation = executor_alloc(node->executor, sizeof *node->cert_rotation);
    for (size_t i = 0; node->has_joined && i < COUNT(node->cert_rotation->certificates); i++) {
        struct kept *kept = &node->cert_rotation->certificates[i];

        *kept = (struct kept){node, i ? JOINING_SERVER : JOINING_CLIENT, i, .timer = {check, kept}};
        adopt(kept, joining_read(node, kept->file), false);
        timer_start(&kept->timer, 0);
    }
    return true;
}

void cert_rotation_renew(struct node *node, const char *file)
{
    struct kept *kept = &node->cert_rotation->certificates[text_eq(file, JOINING_SERVER)];

    csr_cancel(kept->csr);
    kept->csr = NULL;
    kept->due = 0;
    timer_start(&kept->timer, 0);
}

void cert_rotation_stop(struct node *node)
{
    for (size_t i = 0; i < COUNT(node->cert_rotation->certificates); i++) {
        timer_stop(&node->cert_rotation->certificates[i].timer);
        csr_cancel(node->cert_rotation->certificates[i].csr);
    }
}
