#include "proc/shared_library.h"

#include <dlfcn.h>

bool shared_library_load(const char *file, const struct shared_function *functions, size_t count,
                         struct err *err)
{
    void *library = dlopen(file, RTLD_NOW);
    size_t found = 0;

    while (library && found < count &&
           (*functions[found].pointer = dlsym(library, functions[found].name)))
        found++;
    return found == count || err_set(err, ERR_FAILED, "load %s: %s", file, dlerror());
}
