/* What the addon's files share. */
#ifndef LIBACS_ADDON_H
#define LIBACS_ADDON_H

#define NAPI_VERSION 8
#include <node_api.h>
#include <stdbool.h>

#include "acs.h"

enum { OPERATION_NAME_SIZE = 64 };

/* Runs acs_call without blocking, and returns a promise of the answer's text. */
napi_value call_in_background(napi_env env, acs_runtime runtime, const char *operation,
                              const char *arguments, size_t length);

/* Keeps the addon, and so the library, loaded until the process ends. */
bool pin_addon(void);

/* Moves every signal handler to the alternate stack. */
void guard_signals(void);

/* The cheap form of guard_signals, for use before each call into Go. */
void guard_signals_if_due(void);

#endif
