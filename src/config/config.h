/* A tenant's configuration file, checked against the table in schema.c. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* A tree in scratch memory, with every default filled in: read it with `js_str(config, "a.b")`.
 * A NULL `path` gives the defaults, and a file that holds no value is an error. */
json_t *config_load(const char *path, struct err *err);
/* Likewise from a tree, which it changes. */
json_t *config_complete(json_t *given, struct err *err);
/* In milliseconds; 0 if absent. */
int64_t config_duration(const json_t *config, const char *path);
/* Likewise in seconds, and a quantity in bytes. Both round up. */
int64_t config_seconds(const json_t *config, const char *path);
int64_t config_bytes(const json_t *config, const char *path);

enum config_type {
    CONFIG_OBJECT, /* the keys that have rows; any at all if none has */
    CONFIG_MAP,  /* keys of the user's choice, with values as in the row "PATH.*" if there is one */
    CONFIG_LIST, /* with items as in the row "PATH[]" if there is one */
    CONFIG_BOOL,
    CONFIG_INT,
    CONFIG_STRING,
    CONFIG_DURATION, /* stays text */
    CONFIG_CIDR,     /* stays text */
    CONFIG_QUANTITY, /* text or a number */
};

/* The objects, maps and lists on the way to a key need no rows of their own. */
struct config_row {
    const char *path; /* "a.b", "a.list[]", "a.list[].name", "a.map.*" */
    enum config_type type;
    const char *preset;  /* the default, as YAML */
    const char *allowed; /* for strings: values, separated by spaces */
    /* What a value of the right type must also be ("a DNS name"), or NULL if it is. */
    const char *(*check)(const json_t *value);
    bool required; /* wherever its parent is written */
    /* Markdown, for docs/reference/. A list and its items share one, as do a map and its values. */
    const char *help;
    const char *flag; /* of `create`, which sets it */

    /* Whether the author of a VirtualCluster may set it, or for a map which of its keys. What costs
     * the host something counts against the quota, which is not open. */
    bool open;
    const char *open_keys;
    const char *closed_by; /* settings: it is not open if the manager's defaults have one of them */
};

/* Tables are made when they are needed. A static one holds pointers, so every process would keep a
 * copy of its own in memory. */
#define CONFIG_ADD(rows, ...)                                                                      \
    buf_add(rows, &(struct config_row){__VA_ARGS__}, sizeof(struct config_row))
/* The rows in scratch memory, and then one that has no path. */
const struct config_row *config_table(const struct buf *rows);
const struct config_row *config_schema(void);
/* The row's default, or NULL. */
json_t *config_preset(const struct config_row *row);

json_t *config_load_with(const struct config_row *schema, const char *path, struct err *err);
/* These two check, and fill in no defaults. A file that holds no value gives JSON null. */
json_t *config_read_with(const struct config_row *schema, const char *path, struct err *err);
bool config_check_with(const struct config_row *schema, const json_t *tree, struct err *err);
