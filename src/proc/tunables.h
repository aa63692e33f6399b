/* What a long-running process sets for itself at its start. */
#pragma once

/* For a process that stays: runs the program again in its place, with the settings that keep it
 * small. Returns if GLIBC_TUNABLES is set, as it is the second time, or if that cannot be done.
 * Call it before anything has been opened or started. */
void tunables_apply(char *const *argv);
/* For a process that relays connections, each of which takes two descriptors. */
void tunables_raise_file_limit(void);
