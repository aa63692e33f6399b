#include "backup/spool.h"

#include "base/file.h"
#include "base/text.h"

bool spool_open(struct spool *spool, struct err *err)
{
    const char *root = getenv("TMPDIR");

    root = root && *root ? root : "/tmp";
    spool->folder = mkdtemp(scratch_printf("%s/sublet-XXXXXX", root));
    if (!spool->folder)
        return err_errno(err, "make a temporary folder in %s", root);
    spool->file = scratch_printf("%s/file", spool->folder);
    return true;
}

void spool_remove(struct spool *spool)
{
    if (spool->folder)
        file_remove_tree(spool->folder);
}
