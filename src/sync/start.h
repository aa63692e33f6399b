/* Starts the parts of the syncer, none of which includes this. */
#pragma once

#include "sync/syncer.h"

/* `syncer` must last as long as its executor. */
void syncer_start(struct syncer *syncer);
