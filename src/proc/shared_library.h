/* Loads a shared library when it is first needed, so that other processes pay no memory for it. */
#pragma once

#include "base/err.h"

struct shared_function {
    const char *name;
    void **pointer;
};

/* A struct's member that points to the function `name`, and the row that fills it. */
#define SHARED_POINTER(name) __typeof__(name) *(name);
#define SHARED_FUNCTION(pointers, name)                                                            \
    {                                                                                              \
#name, (void **)&(pointers).name                                                           \
    }

/* Sets every pointer, or fails. The library then stays loaded. */
bool shared_library_load(const char *file, const struct shared_function *functions, size_t count,
                         struct err *err);
