/* A JSON object that outlasts the process. It changes at once, and its file follows. */
#pragma once

#include "net/loop.h"
#include "node/background_task.h"

/* Embedded in its owner, and zeroed. */
struct checkpoint {
    char *path, *text;
    char *problem; /* why the last write failed, or NULL */
    bool is_dirty;
    void (*on_written)(void *arg); /* after each try; or NULL */
    void *arg;
    struct background_task task;
    struct timer retry;
};

/* Reads the file, if there is one. Close it after a failure too. */
bool checkpoint_open(struct checkpoint *checkpoint, const char *path, struct err *err);
void checkpoint_close(struct checkpoint *checkpoint);

json_t *checkpoint_get(const struct checkpoint *checkpoint);
void checkpoint_set(struct checkpoint *checkpoint, const json_t *value);
bool checkpoint_is_on_disk(const struct checkpoint *checkpoint);

/* The object in such a file; an empty one if there is no file. It may wait. */
json_t *checkpoint_read(const char *path, struct err *err);
/* An empty object removes the file. It may wait. */
bool checkpoint_write(const char *path, const json_t *value, struct err *err);
