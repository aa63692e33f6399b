/* The kit is the folder that holds sublet with its loader, libraries, CA bundle and time zones, so
 * that it runs in an image that has none of them. scripts/image makes it. */
#pragma once

#include "base/err.h"

/* If this process runs from the kit, points the libraries to its files. Call it before any thread
 * starts. */
void kit_use(void);
/* Copies the kit into `folder`, over what an earlier try left there. */
bool kit_install(const char *folder, struct err *err);
/* Adds a program of another image to the kit in `folder`. */
bool kit_add_program(const char *program, const char *folder, struct err *err);
