#include "store/libarchive.h"

struct libarchive libarchive;

bool libarchive_load(struct err *err)
{
#define ROW(name) SHARED_FUNCTION(libarchive, name),
    static const struct shared_function functions[] = {LIBARCHIVE_FUNCTIONS(ROW)};

    return shared_library_load("libarchive.so.13", functions, COUNT(functions), err);
}
