#include "model/kube_version.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Oldest first. */
static const struct kube_version tested[] = {
    {30, 3}, {31, 4}, {32, 3}, {33, 4}, {KUBE_NEWEST_MINOR, 3}};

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
    return version.minor >= tested[0].minor && version.minor <= tested[COUNT(tested) - 1].minor;
}

const char *kube_version_text(struct kube_version version)
{
    return version.patch < 0 ? scratch_printf("1.%d", version.minor)
                             : scratch_printf("1.%d.%d", version.minor, version.patch);
}

struct kube_version kube_version_exact(struct kube_version version)
{
    return version.patch < 0 && kube_version_is_supported(version)
               ? tested[version.minor - tested[0].minor]
               : version;
}
