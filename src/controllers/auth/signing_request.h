/* What those who approve signing requests share with the signer. */
#pragma once

#include "net/certificate.h"
#include "reconcile/plan.h"

#define KUBELET_CLIENT "kubernetes.io/kube-apiserver-client-kubelet"
#define KUBELET_SERVING "kubernetes.io/kubelet-serving"

/* Why the request's signer does not issue such a certificate, or NULL. */
const char *signing_request_read(const json_t *request, struct certificate_request *content);
void signing_request_approve(struct plan *plan, struct cache *requests, const json_t *request,
                             const char *message);
