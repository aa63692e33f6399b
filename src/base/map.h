/* A hash table from strings to pointers. It copies keys and does not own values. A zeroed one is
 * empty. Its order differs from run to run, so never let it reach an object. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;

struct map_entry {
    struct map_entry *next;
    void *value;
    uint32_t hash;
    char key[];
};

struct map {
    struct map_entry **buckets;
    uint32_t bucket_count, count;
};

void *map_get(const struct map *map, const char *key);
/* Finds the entry, or adds one with a NULL value. It keeps its address until it is removed. */
struct map_entry *map_entry(struct map *map, const char *key);
/* The value, which is first made of `size` zeroed bytes on the heap if there is none. */
void *map_ensure(struct map *map, const char *key, size_t size);
/* Both return the value that was there, or NULL. */
void *map_put(struct map *map, const char *key, void *value);
void *map_remove(struct map *map, const char *key);
/* `free_value` may be NULL. */
void map_clear(struct map *map, void (*free_value)(void *));

/* For a map whose entries live in an arena. It cannot lose single entries, only forget them all. */
struct map_entry *map_entry_in(struct map *map, const char *key, struct arena *arena);
void map_forget(struct map *map);

struct map_entry *map_after(const struct map *map, const struct map_entry *entry);

/* The body may remove the current entry, and must not add any. */
#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_after(map, NULL), *entry##_next = NULL;                     \
         (entry) && (entry##_next = map_after(map, entry), true); (entry) = entry##_next)
