#include "node/resources/kernel_files.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

enum {
    MAX_FILE_BYTES = 10 << 20
};

const char *kernel_text(const char *path)
{
    return file_text(path, MAX_FILE_BYTES);
}

const char *kernel_line(const char *text, const char *start)
{
    size_t len = strlen(start);

    for (const char *end; *text; text = end + (*end == '\n')) {
        end = strchrnul(text, '\n');
        if (!strncmp(text, start, len))
            return scratch_strndup(text + len, (size_t)(end - text) - len);
    }
    return "";
}

int64_t kernel_number(const char *text)
{
    return strtoll(text, NULL, 10);
}
