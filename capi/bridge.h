/* What the C and Go halves of the library share. None of it is public. */
#ifndef LIBACS_BRIDGE_H
#define LIBACS_BRIDGE_H

#include "acs.h"

#if defined(__GNUC__) && !defined(_WIN32)
#define LIBACS_HIDDEN __attribute__((visibility("hidden")))
#else
#define LIBACS_HIDDEN
#endif

typedef struct libacs_text {
  char *data;
  size_t len;
} libacs_text;

/* user_data is an integer here: Go's runtime aborts on a pointer that is not a
 * real address, and hosts often pass small numbers. */
typedef struct libacs_callbacks {
  uintptr_t user_data;
  acs_callback_fn annotator;
  acs_callback_fn policy;
} libacs_callbacks;

/* Copies an answer. It leaves `out` empty if memory runs out. */
LIBACS_HIDDEN void libacs_give(libacs_text *out, const char *data, size_t len);

LIBACS_HIDDEN void libacs_invoke(acs_callback_fn callback, uintptr_t user_data, const char *request,
                                 size_t request_len, uint64_t call);

#endif
