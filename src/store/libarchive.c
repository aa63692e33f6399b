#include "store/libarchive.h"

#include <dlfcn.h>

#define FIND(name) &&(libarchive.name = dlsym(library, #name))

struct libarchive libarchive;

bool libarchive_load(struct err *err)
{
    void *library = dlopen("libarchive.so.13", RTLD_NOW);

    return (library LIBARCHIVE_FUNCTIONS(FIND)) ||
           err_set(err, ERR_FAILED, "load libarchive: %s", dlerror());
}
