/* Whether a data folder's volume has room for a piece of work, and for the store after it. */
#pragma once

#include "base/err.h"

#include <stdint.h>

/* How the refusal starts. */
#define ROOM_LACKING "the tenant's volume is too full"

struct room_need {
    const char *purpose;
    int64_t peak;  /* bytes, while it goes on */
    int64_t freed; /* at its end */
};

/* A folder that does not exist passes. */
bool room_check(const char *folder, struct room_need need, struct err *err);
/* 0 if there is no such file. */
int64_t room_taken_by(const char *file);
