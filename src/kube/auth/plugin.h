/* The protocol of kubectl's exec credential plugins. */
#pragma once

#include "kube/kubeconfig.h"
#include "proc/command.h"

/* In scratch memory; what the plugin left out is "" or 0. */
struct plugin_answer {
    const char *token, *cert_pem, *key_pem;
    int64_t expiry;
};

/* Fills in the `words` and `env` of `spec`, and starts it. */
struct command *plugin_start(const struct kubeconfig *config, const char *ca_pem,
                             struct command_spec spec, struct err *err);
bool plugin_read_answer(const struct kubeconfig *config, const char *output,
                        struct plugin_answer *answer, struct err *err);
