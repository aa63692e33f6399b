/* Finds objects by label without looking through their namespace. */
#pragma once

#include "kube/cache.h"

/* The sorted keys of the objects that a LabelSelector matches. The first call builds an index. */
json_t *selected_keys(struct cache *cache, const char *namespace, const json_t *selector);

/* A place is the value under which an index files one label. */
void selected_add_places(json_t *places, const char *namespace, const json_t *labels);
/* Of the labels that a selector requires, the one with the fewest objects; NULL if it has none. */
const char *selected_rarest_place(const struct cache_index *index, const char *namespace,
                                  const json_t *selector);
/* Where to file a selector: under one label that it requires, or else under its namespace. */
const char *selected_selector_place(const char *namespace, const json_t *selector);
/* From an index of selectors, the keys of those that might match `labels`. */
json_t *selected_indexed(const struct cache_index *index, const char *namespace,
                         const json_t *labels);

/* Siblings mostly have the same labels, so the last answer saves a parse. */
struct label_matcher {
    const json_t *selector;
    struct span last;
    bool matches;
};

bool selected_matches(struct label_matcher *matcher, struct span object);
