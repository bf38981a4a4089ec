/* What the C test programs share. */
#ifndef TESTS_C_SUPPORT_H
#define TESTS_C_SUPPORT_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <acs.h>

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      _Exit(1);                                                       \
    }                                                                 \
  } while (0)

#define UNUSED __attribute__((unused))
#define CALLBACK(name)                                                                     \
  void name(UNUSED void *user_data, UNUSED const char *request, UNUSED size_t request_len, \
            UNUSED acs_reply_fn reply, UNUSED uint64_t call)

/* A pointer and a length, from a NUL-terminated string. */
#define TEXT(string) (string), strlen(string)

/* The Rego policy allows if the annotator answers true. */
#define MANIFEST                                                                  \
  "\"manifest\": \"agent_control_specification_version: 0.3.1-beta\\n"            \
  "policies: {p: {type: rego, query: data.p.verdict}}\\n"                         \
  "annotators: {ok: {type: classifier}}\\n"                                       \
  "intervention_points: {input: {policy: {id: p}, policy_target: $.input,"        \
  " annotations: {ok: {from: $.input}}}}\","                                      \
  "\"modules\": {\"p.rego\": \"package p\\nverdict := {`decision`: `allow`} if {" \
  " print(input); input.annotations.ok == true; count(numbers.range(1, 200)) > 0 }\"}"
#define REQUEST "{\"intervention_point\": \"input\", \"snapshot\": {\"input\": \"hello\"}}"

#define ALLOWED "{\"verdict\":{\"decision\":\"allow\""
#define DENIED(code) "{\"verdict\":{\"decision\":\"deny\",\"reason\":\"runtime_error:" code "\""
#define FAILED "{\"error\":"

static inline bool starts(const char *answer, const char *prefix) {
  return answer != NULL && strncmp(answer, prefix, strlen(prefix)) == 0;
}

/* Releases an answer, and shows it if it starts with something else. */
static inline bool is(char *answer, const char *prefix) {
  bool matches = starts(answer, prefix);
  if (!matches) {
    fprintf(stderr, "got %s\n", answer != NULL ? answer : "NULL");
  }
  acs_free(answer);
  return matches;
}

static inline char *evaluate(acs_runtime runtime) {
  return acs_evaluate(runtime, TEXT(REQUEST), NULL);
}

static inline acs_runtime configured(const char *config, acs_callback_fn annotator,
                                     void *user_data) {
  acs_callbacks callbacks = {sizeof callbacks, user_data, annotator, NULL};
  char *error = NULL;
  acs_runtime runtime = acs_runtime_new(TEXT(config), &callbacks, &error);
  if (error != NULL) {
    fprintf(stderr, "%s\n", error);
  }
  CHECK(runtime != ACS_NO_RUNTIME && error == NULL);
  return runtime;
}

static inline acs_runtime annotated_by(acs_callback_fn annotator, void *user_data) {
  return configured("{" MANIFEST "}", annotator, user_data);
}

static inline CALLBACK(approve) { reply(call, ACS_REPLY_OK, TEXT("true")); }

/* Runs the scenario that the first argument names. */
typedef struct scenario {
  const char *name;
  void (*run)(void);
} scenario;

#define SCENARIO(function) {#function, function}

static inline int run_scenario(const scenario *all, int argc, char **argv) {
  for (; all->name != NULL; all++) {
    if (argc == 2 && strcmp(all->name, argv[1]) == 0) {
      all->run();
      return 0;
    }
  }
  fputs("no such scenario\n", stderr);
  return 2;
}

#endif
