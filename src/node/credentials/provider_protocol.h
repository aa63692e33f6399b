/* What a credential provider (provider_config.h) is asked, and what its answer means. Nothing here
 * does I/O. A `repository` is an image's full name without its tag. */
#pragma once

#include "base/json.h"

/* Whether it has anything to say about this pod's image. */
bool provider_applies(const json_t *provider, const json_t *pod, const char *repository);
/* Whether it is asked with a token of the pod's ServiceAccount. */
bool provider_wants_token(const json_t *provider, const json_t *pod);
/* The ServiceAccount's annotations that it is told, or NULL if one that it requires is missing. */
json_t *provider_annotations(const json_t *provider, const json_t *account);
/* Names the pods that may share its answers. `account` is NULL unless it wants a token. */
const char *provider_scope(const json_t *provider, const json_t *pod, const json_t *account);

/* `annotations` and `token` may be NULL. */
const char *provider_request(const json_t *provider, const char *repository,
                             const json_t *annotations, const char *token);
/* {auth, subject, duration}, or NULL. The error never quotes the output. */
json_t *provider_answer(const json_t *provider, const char *repository, const char *token,
                        const char *output, struct err *err);
/* The subjects that an answer for this image may be kept under, the narrowest first. */
json_t *provider_subjects(const char *repository);
/* Without `token` or any long piece of it, since a message may have been cut. */
const char *provider_redact(const char *message, const char *token);
