#include "model/kube_version.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Oldest first. A patch never changes: tenants that name only the minor version would follow. */
static const struct kube_version known[] = {{30, 3}, {31, 4}, {32, 3}, {33, 4}, {34, 3},
                                            {35, 6}, {36, 2}, {37, 3}, {38, 0}};

static bool take_number(const char **text, int *number)
{
    const char *start = *text;

    for (*number = 0; isdigit((unsigned char)**text) && *text - start < 4; ++*text)
        *number = *number * 10 + **text - '0';
    return *text > start;
}

const char *kube_version_take(const char *text, struct kube_version *version)
{
    *version = (struct kube_version){.patch = -1};
    text += *text == 'v';
    if (!text_starts(text, "1."))
        return NULL;
    text += strlen("1.");
    if (!take_number(&text, &version->minor))
        return NULL;
    if (*text != '.')
        return text;
    text++;
    return take_number(&text, &version->patch) ? text : NULL;
}

bool kube_version_parse(const char *text, struct kube_version *version)
{
    return text_eq(kube_version_take(text, version), "");
}

bool kube_version_is_supported(struct kube_version version)
{
    return version.minor >= KUBE_OLDEST_MINOR;
}

const char *kube_version_warning(struct kube_version version)
{
    int newest = known[COUNT(known) - 1].minor;

    return version.minor <= newest ? NULL
                                   : scratch_printf("Kubernetes %s is newer than this sublet knows "
                                                    "(1.%d); its new features may not work",
                                                    kube_version_text(version), newest);
}

const char *kube_version_text(struct kube_version version)
{
    return version.patch < 0 ? scratch_printf("1.%d", version.minor)
                             : scratch_printf("1.%d.%d", version.minor, version.patch);
}

struct kube_version kube_version_exact(struct kube_version version)
{
    if (version.patch >= 0 || !kube_version_is_supported(version))
        return version;
    return kube_version_warning(version) ? (struct kube_version){version.minor, 0}
                                         : known[version.minor - KUBE_OLDEST_MINOR];
}
