/* Bad handles, bad pointers and bad text. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static void refuses(acs_runtime runtime) {
  CHECK(is(evaluate(runtime), DENIED("request_invalid")));
  CHECK(is(acs_call(runtime, "evaluate", TEXT(REQUEST), NULL), DENIED("request_invalid")));
  CHECK(is(acs_call(runtime, "resume", TEXT("{\"id\": 1, \"output\": \"true\"}"), NULL),
           DENIED("request_invalid")));
  CHECK(is(acs_call(runtime, "describe", TEXT("{}"), NULL), FAILED));
  acs_runtime_free(runtime);
}

static void null_and_invented_handles(void) {
  acs_runtime real = annotated_by(approve, NULL);
  const acs_runtime invented[] = {ACS_NO_RUNTIME, 1, UINT64_MAX, real + 1, (uintptr_t)&real};
  for (size_t i = 0; i < sizeof invented / sizeof *invented; i++) {
    refuses(invented[i]);
  }
  CHECK(is(evaluate(real), ALLOWED));
}

static void stale_handle_and_double_free(void) {
  acs_runtime stale = annotated_by(approve, NULL);
  acs_runtime_free(stale);
  acs_runtime_free(stale);
  acs_runtime fresh = annotated_by(approve, NULL);
  refuses(stale);
  CHECK(is(evaluate(fresh), ALLOWED));
}

/* Both copies then work past garbage collections, though they share SIGURG. */
static void handle_from_another_copy(void) {
  void *copy = dlopen("./copy.so", RTLD_NOW);
  CHECK(copy != NULL);
  __typeof__(&acs_runtime_new) copy_new = dlsym(copy, "acs_runtime_new");
  __typeof__(&acs_evaluate) copy_evaluate = dlsym(copy, "acs_evaluate");
  CHECK(copy_new != NULL && copy_evaluate != NULL && copy_new != acs_runtime_new);

  acs_callbacks callbacks = {sizeof callbacks, NULL, approve, NULL};
  acs_runtime ours = annotated_by(approve, NULL);
  acs_runtime theirs = copy_new(TEXT("{" MANIFEST "}"), &callbacks, NULL);
  refuses(theirs);
  CHECK(is(copy_evaluate(ours, TEXT(REQUEST), NULL), DENIED("request_invalid")));
  for (int i = 0; i < 1000; i++) {
    CHECK(is(evaluate(ours), ALLOWED));
    CHECK(is(copy_evaluate(theirs, TEXT(REQUEST), NULL), ALLOWED));
  }
}

static void null_pointers(void) {
  acs_runtime runtime = annotated_by(approve, NULL);
  char *error = NULL;
  CHECK(acs_runtime_new(NULL, 9, NULL, &error) == ACS_NO_RUNTIME && is(error, FAILED));
  CHECK(acs_runtime_new(NULL, 0, NULL, NULL) == ACS_NO_RUNTIME);
  CHECK(is(acs_evaluate(runtime, NULL, 9, NULL), DENIED("request_invalid")));
  CHECK(is(acs_evaluate(runtime, REQUEST, SIZE_MAX, NULL), DENIED("request_invalid")));
  CHECK(is(acs_call(runtime, NULL, TEXT("{}"), NULL), FAILED));
  CHECK(is(acs_call(runtime, "describe", NULL, 9, NULL), FAILED));
  CHECK(is(acs_call(runtime, "no_such_operation", TEXT("{}"), NULL), FAILED));
  acs_free(NULL);
}

/* The text ends where an unreadable page starts, so reading on would crash. */
static void every_prefix_without_a_terminator(void) {
  acs_runtime runtime = annotated_by(approve, NULL);
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  for (size_t len = 0; len < sizeof REQUEST; len++) {
    const char *request = memcpy(pages + page - len, REQUEST, len);
    size_t result_len = 0;
    char *result = acs_evaluate(runtime, request, len, &result_len);
    CHECK(result_len == strlen(result));
    CHECK(is(result, len == strlen(REQUEST) ? ALLOWED : DENIED("request_invalid")));
  }
}

static void deeply_nested_text(void) {
  enum { DEPTH = 5000000 };
  acs_runtime runtime = annotated_by(approve, NULL);
  char *text = malloc(DEPTH);
  CHECK(text != NULL);
  memset(text, '[', DEPTH);
  CHECK(is(acs_evaluate(runtime, text, DEPTH, NULL), DENIED("resource_limit_exceeded")));
  CHECK(is(acs_call(ACS_NO_RUNTIME, "identity", text, DEPTH, NULL), FAILED));
  CHECK(acs_runtime_new(text, DEPTH, NULL, NULL) == ACS_NO_RUNTIME);
  free(text);
}

static void paused_request_is_a_copy(void) {
  acs_runtime runtime = annotated_by(approve, NULL);
  char *expected = evaluate(runtime);
  char request[] = REQUEST;
  CHECK(is(acs_call(runtime, "evaluate", TEXT(request), NULL), "{\"need\":\"annotator\""));
  memset(request, 'x', sizeof request);
  CHECK(is(acs_call(runtime, "resume", TEXT("{\"id\": 1, \"output\": \"true\"}"), NULL), expected));
  CHECK(is(expected, ALLOWED));
}

static void callbacks_of_another_size(void) {
  struct {
    acs_callbacks known;
    void *later_member;
  } grown = {{sizeof grown, NULL, approve, NULL}, &grown};
  CHECK(is(evaluate(acs_runtime_new(TEXT("{" MANIFEST "}"), &grown.known, NULL)), ALLOWED));

  char *error = NULL;
  grown.known.size = 0;
  CHECK(acs_runtime_new(TEXT("{" MANIFEST "}"), &grown.known, &error) == ACS_NO_RUNTIME);
  CHECK(strstr(error, "acs_callbacks.size") != NULL && is(error, FAILED));
}

int main(int argc, char **argv) {
  const scenario all[] = {
      SCENARIO(null_and_invented_handles),
      SCENARIO(stale_handle_and_double_free),
      SCENARIO(handle_from_another_copy),
      SCENARIO(null_pointers),
      SCENARIO(every_prefix_without_a_terminator),
      SCENARIO(deeply_nested_text),
      SCENARIO(paused_request_is_a_copy),
      SCENARIO(callbacks_of_another_size),
      {0},
  };
  return run_scenario(all, argc, argv);
}
