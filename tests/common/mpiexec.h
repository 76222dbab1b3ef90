/* SPDX-License-Identifier: MIT */
#ifndef MPIEXEC_H
#define MPIEXEC_H

#include "sides.h"

/* Both sides call it. Each gets @each ranks; side a gets the first, and what they print. */
char *run_mpiexec(int each, const char *command);

#endif
