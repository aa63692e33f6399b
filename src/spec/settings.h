/* The one description of a tenant that runs as a pod: the file of `create -f`, the chart's values
 * and the optional fields of a VirtualCluster. docs/reference/settings.md describes each key.
 *
 * Settings are *given*, as someone wrote them, or *complete*, with the defaults filled in. All
 * results are in scratch memory. */
#pragma once

#include "config/config.h"
#include "model/kube_version.h"

/* Under "config" it has the rows of serve's own table, without their defaults. */
const struct config_row *settings_schema(void);
/* Whether the row opens this key to the author of a VirtualCluster. */
bool settings_row_opens(const struct config_row *row, const char *path);

/* Given settings from a file, whose errors name the line. Keys with nothing after them count as
 * absent, and an empty file is an error. A NULL `path` gives none. */
json_t *settings_read(const char *path, struct err *err);
bool settings_check(const json_t *given, struct err *err);
/* `given` may be NULL. Maps merge with their defaults key by key, as a chart's values do. */
json_t *settings_complete(const json_t *given);

bool settings_check_name(const char *name, struct err *err);
bool settings_check_namespace(const char *namespace, struct err *err);

/* Of an item of config.toHost.customResources. */
const char *settings_plural(const json_t *custom_kind);
/* Under which a ResourceQuota counts that kind. */
const char *settings_count_key(const char *api_version, const char *plural);

/* The rest take complete settings. */

/* What no single key shows, such as a quota with no room for the tenant's own pod. */
bool settings_check_whole(const json_t *settings, struct err *err);
/* Checks serve's configuration as serve will. One that the tenant already has with this image holds
 * back no other change. `before` may be NULL. */
bool settings_check_config(const json_t *before, const json_t *settings, struct err *err);
/* Refuses a downgrade, a skipped minor version and what a claim cannot follow. `served` is the
 * version that last ran, if known: it counts instead of one that was asked for and never ran. */
bool settings_check_change(const json_t *before, const json_t *after, const char *served,
                           struct err *err);
bool settings_check_upgrade(struct kube_version from, struct kube_version to, struct err *err);

/* With its patch. The tag of `apiServerImage` decides, if it is a version. */
struct kube_version settings_version(const json_t *settings);
/* Whether the image's tag is a version such as v1.34.3 or v1.34.3-vendor.1. */
bool settings_version_of_image(const char *image, struct kube_version *version);
/* In `registry`. The helper's is NULL if serve is to choose it. */
const char *settings_image(const json_t *settings);
const char *settings_apiserver_image(const json_t *settings);
const char *settings_scheduler_image(const json_t *settings);
const char *settings_helper_image(const json_t *settings);
/* Where clients outside the host reach the API, or NULL. */
const char *settings_url(const json_t *settings, const char *namespace);
bool settings_retain(const json_t *settings);
bool settings_use_etcd(const json_t *settings);
/* A single pod keeps its data folder in a claim. Several need nothing that they cannot fetch. */
bool settings_have_claim(const json_t *settings);
int64_t settings_pod_count(const json_t *settings);
/* The ResourceQuota's limits, with a count for each custom kind that is copied; or NULL. */
json_t *settings_quota(const json_t *settings);
/* serve's configuration file. */
json_t *settings_config(const json_t *settings);
