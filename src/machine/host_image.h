/* The one image that a host has from its start. It also holds pods' namespaces open. */
#pragma once

#include "base/err.h"

#define HOST_IMAGE "sublet.local/busybox:1"

/* Writes an archive for `ctr images import`. It waits for the disk. */
bool host_image_write(const char *busybox, const char *path, struct err *err);

/* A name as a runtime stores it: "nginx" is "docker.io/library/nginx:latest". */
const char *host_image_full_name(const char *name);
