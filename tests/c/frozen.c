/* Version 1 of the ABI, written out a second time. This file compiles as C99 and
 * as C++, and stops compiling if the header changes what a host was built against. */
#include <acs.h>

#include <acs.h> /* Twice, to try its guard. */

#define PIN(name, condition) typedef char pinned_##name[(condition) ? 1 : -1]

PIN(version, ACS_ABI_VERSION == 1);
PIN(statuses, ACS_REPLY_OK == 0 && ACS_REPLY_FAILED == 1 && ACS_REPLY_TIMED_OUT == 2);
PIN(handle, sizeof(acs_runtime) == 8 && ACS_NO_RUNTIME == 0 && (acs_runtime)-1 > 0);
PIN(size_member, offsetof(acs_callbacks, size) == 0);
PIN(user_data_member, offsetof(acs_callbacks, user_data) == 8);
PIN(annotator_member, offsetof(acs_callbacks, annotator) == 16);
PIN(policy_member, offsetof(acs_callbacks, policy) == 24);
PIN(callbacks_size, sizeof(acs_callbacks) == 32);

typedef void (*reply_v1)(uint64_t, int32_t, const char *, size_t);
typedef void (*callback_v1)(void *, const char *, size_t, reply_v1, uint64_t);

int main(void) {
  uint32_t (*abi_version)(void) = acs_abi_version;
  uint64_t (*runtime_new)(const char *, size_t, const acs_callbacks *, char **) = acs_runtime_new;
  char *(*evaluate)(uint64_t, const char *, size_t, size_t *) = acs_evaluate;
  char *(*call)(uint64_t, const char *, const char *, size_t, size_t *) = acs_call;
  void (*release)(char *) = acs_free;
  void (*runtime_free)(uint64_t) = acs_runtime_free;
  callback_v1 none = NULL;
  acs_callbacks callbacks = {sizeof callbacks, NULL, none, none};

  uint64_t runtime = runtime_new("", 0, &callbacks, NULL);
  release(evaluate(runtime, "", 0, NULL));
  release(call(runtime, "version", "{}", 2, NULL));
  runtime_free(runtime);
  return abi_version() == 1 ? 0 : 1;
}
