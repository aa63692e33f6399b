/* A temporary folder that is the working directory while a group of tests runs. */
#pragma once

/* For cmocka_run_group_tests. */
int folder_setup(void **state);
int folder_teardown(void **state);

/* Makes the folders on the way, and returns `path`. */
const char *folder_write(const char *path, const char *text);
/* The text of a short file, or else why it cannot be read. */
const char *folder_read(const char *path);
/* The absolute form of a path inside it. */
const char *folder_path(const char *path);
