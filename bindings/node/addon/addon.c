/* Carries strings between JavaScript and the C ABI. src/native.ts is its only caller. */
#include "addon.h"

#include <stdbool.h>
#include <stdlib.h>

/* V8 cannot see Go's heap. Charging this much for a runtime makes it collect dropped ones. */
enum { RUNTIME_WEIGHT = 512 * 1024, SMALL_TEXT_SIZE = 16 * 1024 };

typedef struct {
  char *data;
  size_t length;
} text;

static napi_value fail(napi_env env, const char *message) {
  napi_throw_error(env, NULL, message);
  return NULL;
}

/* Copies a string as UTF-8 into `small` if it surely fits, else into new memory.
 * Three bytes for each UTF-16 unit always do, which saves a pass to measure it. */
static bool read_text(napi_env env, napi_value value, char *small, size_t small_size, text *out) {
  size_t units;
  if (napi_get_value_string_utf16(env, value, NULL, 0, &units) != napi_ok) {
    return false;
  }
  size_t size = 3 * units + 1;
  out->data = size <= small_size ? small : malloc(size);
  if (out->data == NULL) {
    return false;
  }
  size_t length = 0;
  napi_get_value_string_utf8(env, value, out->data, size, &length);
  out->length = length;
  return true;
}

/* Anything but a runtime reads as none, which the library refuses where it needs one. */
static acs_runtime read_runtime(napi_env env, napi_value value) {
  void *box;
  return napi_get_value_external(env, value, &box) == napi_ok ? *(acs_runtime *)box
                                                              : ACS_NO_RUNTIME;
}

static napi_value take_answer(napi_env env, char *answer, size_t length) {
  napi_value string;
  napi_status status = napi_create_string_utf8(env, answer, length, &string);
  acs_free(answer);
  return status == napi_ok ? string : fail(env, "the answer is too long for a string");
}

static void release_runtime(napi_env env, void *box, void *hint) {
  (void)hint;
  int64_t total;
  guard_signals_if_due();
  acs_runtime_free(*(acs_runtime *)box);
  free(box);
  napi_adjust_external_memory(env, -RUNTIME_WEIGHT, &total);
}

/* open(config): a runtime, or the error's JSON as a string. */
static napi_value open_runtime(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value argument, handle;
  text config;
  acs_runtime *box = malloc(sizeof *box);
  if (box == NULL || napi_get_cb_info(env, info, &count, &argument, NULL, NULL) != napi_ok ||
      !read_text(env, argument, NULL, 0, &config)) {
    free(box);
    return fail(env, "libacs could not read the configuration");
  }
  char *error;
  guard_signals_if_due();
  *box = acs_runtime_new(config.data, config.length, NULL, &error);
  free(config.data);
  if (*box == ACS_NO_RUNTIME) {
    free(box);
    return take_answer(env, error, NAPI_AUTO_LENGTH);
  }
  int64_t total;
  napi_adjust_external_memory(env, RUNTIME_WEIGHT, &total);
  if (napi_create_external(env, box, release_runtime, NULL, &handle) != napi_ok) {
    release_runtime(env, box, NULL);
    return fail(env, "libacs could not keep the runtime");
  }
  return handle;
}

/* close(runtime) */
static napi_value close_runtime(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value argument;
  if (napi_get_cb_info(env, info, &count, &argument, NULL, NULL) == napi_ok) {
    guard_signals_if_due();
    acs_runtime_free(read_runtime(env, argument));
  }
  return NULL;
}

typedef struct {
  acs_runtime runtime;
  char operation[OPERATION_NAME_SIZE];
  text arguments;
} request;

static bool read_request(napi_env env, napi_callback_info info, char *small, size_t small_size,
                         request *out) {
  size_t count = 3;
  napi_value given[3];
  if (napi_get_cb_info(env, info, &count, given, NULL, NULL) != napi_ok ||
      napi_get_value_string_latin1(env, given[1], out->operation, OPERATION_NAME_SIZE, NULL) !=
          napi_ok ||
      !read_text(env, given[2], small, small_size, &out->arguments)) {
    fail(env, "libacs could not read the arguments");
    return false;
  }
  out->runtime = read_runtime(env, given[0]);
  guard_signals_if_due();
  return true;
}

/* call(runtime, operation, arguments): the answer. */
static napi_value call(napi_env env, napi_callback_info info) {
  char small[SMALL_TEXT_SIZE];
  request r;
  if (!read_request(env, info, small, sizeof small, &r)) {
    return NULL;
  }
  size_t length;
  char *answer = acs_call(r.runtime, r.operation, r.arguments.data, r.arguments.length, &length);
  if (r.arguments.data != small) {
    free(r.arguments.data);
  }
  return take_answer(env, answer, length);
}

/* callInBackground(runtime, operation, arguments): a promise of the answer. */
static napi_value call_later(napi_env env, napi_callback_info info) {
  request r;
  if (!read_request(env, info, NULL, 0, &r)) {
    return NULL;
  }
  napi_value promise =
      call_in_background(env, r.runtime, r.operation, r.arguments.data, r.arguments.length);
  free(r.arguments.data);
  return promise;
}

/* guardSignals() */
static napi_value sweep_signals(napi_env env, napi_callback_info info) {
  (void)env, (void)info;
  guard_signals();
  return NULL;
}

NAPI_MODULE_INIT() {
  if (!pin_addon()) {
    return fail(env, "libacs could not keep its addon loaded");
  }
  if (acs_abi_version() != ACS_ABI_VERSION) {
    return fail(env, "the libacs library has another ABI version than this addon");
  }
  const napi_property_descriptor functions[] = {
      {.utf8name = "open", .method = open_runtime},
      {.utf8name = "close", .method = close_runtime},
      {.utf8name = "call", .method = call},
      {.utf8name = "callInBackground", .method = call_later},
      {.utf8name = "guardSignals", .method = sweep_signals},
  };
  if (napi_define_properties(env, exports, sizeof functions / sizeof *functions, functions) !=
      napi_ok) {
    return fail(env, "libacs could not define its functions");
  }
  return exports;
}
