/* The name under which the router serves a tenant: its host namespace, and then the router's
 * domain. A namespace holds one tenant, so no tenant can ask for the name of another. */
#pragma once

#include "contract/names.h"

/* On the Service OWN_NAME: the domain whose router may lead to it. */
#define ANNOTATION_ROUTER_DOMAIN NAMES_DOMAIN "/router-domain"

/* `expose` is that key of the settings or of the configuration. NULL if it names no router. */
const char *router_name_url(const json_t *expose, const char *namespace);
/* Adds the name to the certificate's, and makes it the URL unless there is one. */
void router_name_expose(json_t *expose, const char *namespace);
/* The namespace that a server name in lower case stands for, or NULL. */
const char *router_name_namespace(const char *server_name, const char *domain);
