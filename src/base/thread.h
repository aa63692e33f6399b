#pragma once

#include <pthread.h>

/* Starts a thread that receives no signals. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
