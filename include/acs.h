/* libacs: the Agent Control Specification runtime.
 *
 * Everything crosses as UTF-8 JSON with a pointer and a length; docs/reference/c-abi.md
 * gives the members. Input is borrowed until the call returns. Every function may
 * be called from any thread, and none raises a signal or prints.
 *
 * The library cannot be unloaded. In a child made by fork() without exec(), it
 * refuses at once: acs_runtime_new fails, acs_evaluate denies and acs_call
 * returns an error. */
#ifndef ACS_H
#define ACS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ACS_ABI_VERSION 1

/* A handle, not a pointer. It is never reused, so a stale one is harmless. */
typedef uint64_t acs_runtime;
#define ACS_NO_RUNTIME ((acs_runtime)0)

/* How a callback's work ended. Any other value counts as ACS_REPLY_FAILED. */
#define ACS_REPLY_OK 0
#define ACS_REPLY_FAILED 1
#define ACS_REPLY_TIMED_OUT 2

/* Answers the callback that was given `call`, copying `json`, which is read only
 * with ACS_REPLY_OK. Any thread may call it until that callback returns. A later
 * reply is ignored; a second reply makes the callback a failure. */
typedef void (*acs_reply_fn)(uint64_t call, int32_t status, const char *json, size_t json_len);

/* Runs on the thread that called acs_evaluate, so on several at once if they
 * share a runtime. `request` is NUL-terminated and borrowed until it returns.
 * Returning without a reply, or after the request's timeout_ms, is a deny: the
 * library cannot interrupt a callback. It may call into the library. It must not
 * throw, longjmp or fork. */
typedef void (*acs_callback_fn)(void *user_data, const char *request, size_t request_len,
                                acs_reply_fn reply, uint64_t call);

/* A NULL callback selects the built-in annotators or policy engines. */
typedef struct acs_callbacks {
  size_t size; /* sizeof(acs_callbacks), so that the struct can grow */
  void *user_data;
  acs_callback_fn annotator;
  acs_callback_fn policy;
} acs_callbacks;

/* Returns the ABI version of the loaded library. Compare it with ACS_ABI_VERSION. */
uint32_t acs_abi_version(void);

/* Loads a manifest and compiles its policies, which may block on files and the
 * network. `callbacks` may be NULL, and is copied; user_data must stay valid
 * until acs_runtime_free is called and every acs_evaluate has returned.
 *
 * On failure it returns ACS_NO_RUNTIME. If `error` is not NULL, *error is then a
 * NUL-terminated JSON error for the caller to acs_free, and NULL on success. */
acs_runtime acs_runtime_new(const char *config, size_t config_len, const acs_callbacks *callbacks,
                            char **error);

/* Decides one request, calling the runtime's callbacks as needed. Threads may
 * share a runtime. Any failure, a bad handle included, is a result that denies.
 *
 * The caller owns the NUL-terminated result and releases it with acs_free. If
 * `result_len` is not NULL it receives the length. Never returns NULL. */
char *acs_evaluate(acs_runtime runtime, const char *request, size_t request_len,
                   size_t *result_len);

/* Runs the operation with the NUL-terminated name `operation`. Those that need no
 * runtime take ACS_NO_RUNTIME. It never calls a callback. A failure is an object
 * whose only member is "error", except in "evaluate" and "resume", which deny.
 *
 * Ownership is as for acs_evaluate. Never returns NULL. */
char *acs_call(acs_runtime runtime, const char *operation, const char *arguments,
               size_t arguments_len, size_t *result_len);

/* Releases, once, a buffer that the library returned. NULL is ignored. */
void acs_free(char *buffer);

/* Releases a runtime and its paused evaluations. It is safe to repeat, and safe
 * while calls are in flight: they finish or deny. It does not wait for them. */
void acs_runtime_free(acs_runtime runtime);

#ifdef __cplusplus
}
#endif

#endif /* ACS_H */
