/* Keeps the pages that malloc holds close to what is in use. */
#pragma once

/* Call before the first thread starts. */
void heap_setup(void);

/* Gives free pages back to the kernel. It walks the heap: for after a burst of work. */
void heap_release(void);
