/* Keeps the host's forks and signals out of the Go runtime. */
#ifndef LIBACS_GUARD_H
#define LIBACS_GUARD_H

#include <stdbool.h>

#include "bridge.h"

/* Whether this process is a forked child, where Go's threads are gone and a call
 * would hang at the first garbage collection. */
LIBACS_HIDDEN bool libacs_forked(void);

/* Turns the signal guard on, for the rest of the process's life. */
LIBACS_HIDDEN void libacs_mask_signals(void);

/* Bracket each call into Go. Pass what enter returned to leave. */
LIBACS_HIDDEN bool libacs_enter(void);
LIBACS_HIDDEN void libacs_leave(bool unblock);

#endif
