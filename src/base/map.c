#include "base/map.h"

#include "base/arena.h"
#include "base/digest.h"

#include <string.h>

/* Tenants choose the keys, so the hash is a polynomial at a secret point, modulo 2^61 - 1. */
#define PRIME ((UINT64_C(1) << 61) - 1)
static uint64_t secret_point;

__attribute__((constructor)) static void choose_secret_point(void)
{
    secret_point = 2 + random_below(PRIME - 2);
}

static uint32_t hash_key(const char *key)
{
    uint64_t hash = 1;

    for (size_t left = strlen(key), step; left; left -= step, key += step) {
        uint64_t word = 0;

        step = left < 7 ? left : 7;
        memcpy(&word, key, step);
        __uint128_t product = (__uint128_t)(hash + word) * secret_point;
        hash = ((uint64_t)product & PRIME) + (uint64_t)(product >> 61);
        hash = (hash & PRIME) + (hash >> 61);
    }
    return (uint32_t)(hash ^ hash >> 32);
}

static struct map_entry **find(const struct map *map, const char *key, uint32_t hash)
{
    struct map_entry **link = &map->buckets[hash & (map->bucket_count - 1)];

    while (*link && ((*link)->hash != hash || strcmp((*link)->key, key) != 0))
        link = &(*link)->next;
    return link;
}

static void grow(struct map *map)
{
    uint32_t count = map->bucket_count ? map->bucket_count * 2 : 2;
    struct map_entry **buckets = xcalloc(count, sizeof(struct map_entry *));

    for (uint32_t i = 0; i < map->bucket_count; i++) {
        for (struct map_entry *entry = map->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void *map_get(const struct map *map, const char *key)
{
    struct map_entry *entry = map->count ? *find(map, key, hash_key(key)) : NULL;

    return entry ? entry->value : NULL;
}

struct map_entry *map_entry(struct map *map, const char *key)
{
    return map_entry_in(map, key, NULL);
}

struct map_entry *map_entry_in(struct map *map, const char *key, struct arena *arena)
{
    if (map->count >= map->bucket_count)
        grow(map);

    uint32_t hash = hash_key(key);
    struct map_entry **link = find(map, key, hash);
    if (!*link) {
        size_t size = strlen(key) + 1;

        *link = arena ? arena_alloc(arena, sizeof **link + size) : xmalloc(sizeof **link + size);
        **link = (struct map_entry){.hash = hash};
        memcpy((*link)->key, key, size);
        map->count++;
    }
    return *link;
}

void *map_ensure(struct map *map, const char *key, size_t size)
{
    struct map_entry *entry = map_entry(map, key);

    if (!entry->value)
        entry->value = xcalloc(1, size);
    return entry->value;
}

void *map_put(struct map *map, const char *key, void *value)
{
    struct map_entry *entry = map_entry(map, key);
    void *old = entry->value;

    entry->value = value;
    return old;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry **link = map->count ? find(map, key, hash_key(key)) : NULL;

    if (!link || !*link)
        return NULL;

    struct map_entry *entry = *link;
    void *value = entry->value;
    *link = entry->next;
    free(entry);
    if (--map->count == 0)
        map_forget(map);
    return value;
}

void map_clear(struct map *map, void (*free_value)(void *))
{
    struct map old = *map;

    *map = (struct map){0};
    MAP_EACH (entry, &old) {
        if (free_value)
            free_value(entry->value);
        free(entry);
    }
    free(old.buckets);
}

void map_forget(struct map *map)
{
    free(map->buckets);
    *map = (struct map){0};
}

struct map_entry *map_after(const struct map *map, const struct map_entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    for (uint32_t i = entry ? (entry->hash & (map->bucket_count - 1)) + 1 : 0;
         i < map->bucket_count; i++)
        if (map->buckets[i])
            return map->buckets[i];
    return NULL;
}
