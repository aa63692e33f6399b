/* What may move in a text while its meaning stays: times, resourceVersions and the order of words.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* With one mark for each date, time of day, and Unix time within a day of `now`. */
const char *noise_without_times(const char *text, int64_t now);
/* Likewise for each number that follows the word resourceVersion. */
const char *noise_without_versions(const char *text);
/* Whether a key has that word, however it is spelled. */
bool noise_names_version(const char *key);
/* Whether `after` is `before` with `version` in the place of another number. */
bool noise_gains_version(const char *before, const char *after, const char *version);
/* Whether they are the same lines or comma-separated words. */
bool noise_same_words(const char *a, const char *b);
