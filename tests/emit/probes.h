/* Small kernels for what random ones do not cover, each checked against the host. */
#ifndef TESTS_EMIT_PROBES_H
#define TESTS_EMIT_PROBES_H

#include "emit/emitted.h"

/* Runs them all: as our cubins if `ptxas` is NULL, else as their twins. */
int probes_run(const char *(*ptxas)(void));

#endif
