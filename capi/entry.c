/* The functions of acs.h. */
#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"
#include "guard.h"

#ifdef _WIN32
#define PUBLIC __declspec(dllexport)
#else
#define PUBLIC __attribute__((visibility("default")))
#endif

/* Answers for when Go cannot give one. They are static, so they cannot fail. */
#define REASON "runtime_error:request_invalid"
#define DIAGNOSTICS(text) "\"diagnostics\":[{\"message\":\"" text "\"}]"
#define DENIAL(text)                                                                       \
  "{\"verdict\":{\"decision\":\"deny\",\"reason\":\"" REASON "\","                         \
  "\"message\":\"Request blocked by Agent Control Specification.\"},"                      \
  "\"transformed_policy_target\":null,\"transformed_policy_target_applied\":false,"        \
  "\"input_identity\":null,\"enforced_identity\":null,\"action_identity\":null," DIAGNOSTICS(text) "}"
#define FAILURE(text) \
  "{\"error\":{\"reason\":\"" REASON "\",\"message\":\"" REASON ": " text "\"," DIAGNOSTICS(text) "}}"
#define FORKED "libacs was loaded before fork() and cannot run in the child"
#define BROKEN "libacs ran out of memory or failed internally"

enum { FORKED_DENIAL, FORKED_FAILURE, BROKEN_DENIAL, BROKEN_FAILURE, EMPTY_OBJECT, STATIC_COUNT };
static char static_answers[STATIC_COUNT][512] = {DENIAL(FORKED), FAILURE(FORKED), DENIAL(BROKEN),
                                                 FAILURE(BROKEN), "{}"};

static char *answer(libacs_text text, int fallback, size_t *len) {
  if (text.data == NULL) {
    text = (libacs_text){static_answers[fallback], strlen(static_answers[fallback])};
  }
  if (len != NULL) {
    *len = text.len;
  }
  return text.data;
}

void libacs_give(libacs_text *out, const char *data, size_t len) {
  char *copy = malloc(len + 1);
  if (copy != NULL) {
    memcpy(copy, data, len);
    copy[len] = '\0';
    *out = (libacs_text){copy, len};
  }
}

static void reply(uint64_t call, int32_t status, const char *json, size_t json_len) {
  if (!libacs_forked()) {
    bool guard = libacs_enter();
    libacsReply(call, status, (char *)json, json_len);
    libacs_leave(guard);
  }
}

void libacs_invoke(acs_callback_fn callback, uintptr_t user_data, const char *request,
                   size_t request_len, uint64_t call) {
  callback((void *)user_data, request, request_len, reply, call);
}

/* Reads as much of the host's struct as its size covers. */
static libacs_callbacks read_callbacks(const acs_callbacks *given) {
  acs_callbacks known = {0};
  if (given != NULL) {
    size_t size = given->size < sizeof known ? given->size : sizeof known;
    memcpy(&known, given, size - size % sizeof(void *));
  }
  return (libacs_callbacks){(uintptr_t)known.user_data, known.annotator, known.policy};
}

PUBLIC uint32_t acs_abi_version(void) { return ACS_ABI_VERSION; }

PUBLIC acs_runtime acs_runtime_new(const char *config, size_t config_len,
                                   const acs_callbacks *callbacks, char **error) {
  libacs_text failure = {0};
  acs_runtime runtime = ACS_NO_RUNTIME;
  int fallback = libacs_forked() ? FORKED_FAILURE : BROKEN_FAILURE;
  if (callbacks != NULL && callbacks->size < offsetof(acs_callbacks, policy)) {
    /* Ignoring the callbacks would silently run other annotators and policies. */
    static const char unsized[] = FAILURE("set acs_callbacks.size to sizeof(acs_callbacks)");
    libacs_give(&failure, unsized, sizeof unsized - 1);
  } else if (!libacs_forked()) {
    libacs_callbacks known = read_callbacks(callbacks);
    bool guard = libacs_enter();
    runtime = libacsRuntimeNew((char *)config, config_len, &known, &failure);
    libacs_leave(guard);
  }
  if (error == NULL) {
    free(failure.data);
  } else {
    *error = runtime == ACS_NO_RUNTIME ? answer(failure, fallback, NULL) : NULL;
  }
  return runtime;
}

PUBLIC char *acs_evaluate(acs_runtime runtime, const char *request, size_t request_len,
                          size_t *result_len) {
  libacs_text result = {0};
  if (libacs_forked()) {
    return answer(result, FORKED_DENIAL, result_len);
  }
  bool guard = libacs_enter();
  libacsEvaluate(runtime, (char *)request, request_len, &result);
  libacs_leave(guard);
  return answer(result, BROKEN_DENIAL, result_len);
}

PUBLIC char *acs_call(acs_runtime runtime, const char *operation, const char *arguments,
                      size_t arguments_len, size_t *result_len) {
  libacs_text result = {0};
  const char *name = operation != NULL ? operation : "";
  bool denies = strcmp(name, "evaluate") == 0 || strcmp(name, "resume") == 0;
  if (libacs_forked()) {
    return answer(result, denies ? FORKED_DENIAL : FORKED_FAILURE, result_len);
  }
  if (!denies && strcmp(name, "mask_signals") == 0) {
    libacs_mask_signals();
    return answer(result, EMPTY_OBJECT, result_len);
  }
  bool guard = libacs_enter();
  libacsCall(runtime, (char *)name, (char *)arguments, arguments_len, &result);
  libacs_leave(guard);
  return answer(result, denies ? BROKEN_DENIAL : BROKEN_FAILURE, result_len);
}

PUBLIC void acs_free(char *buffer) {
  for (int i = 0; i < STATIC_COUNT; i++) {
    if (buffer == static_answers[i]) {
      return;
    }
  }
  free(buffer);
}

PUBLIC void acs_runtime_free(acs_runtime runtime) {
  if (!libacs_forked()) {
    bool guard = libacs_enter();
    libacsRuntimeFree(runtime);
    libacs_leave(guard);
  }
}
