/* A FolderOrder asks one node to make, find or remove one folder of its local storage, and is
 * deleted once that is done (docs/reference/volumes.md). It has the folder's name, and holds no
 * path: the node alone decides where its folders are. */
#pragma once

#include "contract/names.h"
#include "kube/object.h"

/* On a Node that carries out orders. */
#define LABEL_FOLDERS NAMES_DOMAIN "/folders"

/* Values of spec.action, and of status.done. */
#define FOLDER_MAKE "Make"
#define FOLDER_FIND "Find"
#define FOLDER_REMOVE "Remove"

extern const struct resource RES_FOLDER_ORDERS;

bool folder_order_is_done(const json_t *order);
/* Lower-case letters, digits and hyphens, so it is one step of a path. */
bool folder_name_is_valid(const char *name);
