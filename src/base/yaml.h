/* YAML or JSON, in UTF-8 or, with its byte order mark, UTF-16, as a tree in scratch memory. Plain
 * scalars get their types as in kubectl. An error names its line and never quotes the input, which
 * may hold secrets. */
#pragma once

#include "base/json.h"

enum {
    YAML_MAX_BYTES = 8 << 20,
    YAML_MAX_DEPTH = 64,
    YAML_MAX_VALUES = 200000 /* with aliases expanded */
};

struct yaml_tree {
    json_t *root; /* JSON null if the text holds no value */
    json_t *lines;
};

bool yaml_parse(struct yaml_tree *tree, const char *text, size_t len, struct err *err);
/* Likewise for any number of documents, whose list is the root. */
bool yaml_parse_all(struct yaml_tree *tree, const char *text, size_t len, struct err *err);
/* Errors also name the file; their kind is ERR_NOT_FOUND if there is none. */
bool yaml_read(struct yaml_tree *tree, const char *path, struct err *err);

/* yaml_dump.c. In kubectl's style, with keys in the tree's order. */
const char *yaml_dump(const json_t *value);

/* The line on which a member of one of the tree's objects or lists starts. Inside an alias it has
 * none of its own, and gets `otherwise`. */
int yaml_key_line(const struct yaml_tree *tree, const json_t *object, const char *key,
                  int otherwise);
int yaml_item_line(const struct yaml_tree *tree, const json_t *list, size_t index, int otherwise);
