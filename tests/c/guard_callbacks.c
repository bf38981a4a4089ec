/* Callbacks that break the rules, or stretch them. */
#include <pthread.h>
#include <unistd.h>

#include "support.h"

typedef struct ticket {
  acs_reply_fn reply;
  uint64_t call;
} ticket;

static CALLBACK(stay_silent) {}

static void annotator_that_never_replies(void) {
  CHECK(is(evaluate(annotated_by(stay_silent, NULL)), DENIED("annotation_failed")));
}

static void policy_that_never_replies(void) {
  acs_callbacks callbacks = {sizeof callbacks, NULL, approve, stay_silent};
  acs_runtime runtime = acs_runtime_new(TEXT("{" MANIFEST "}"), &callbacks, NULL);
  CHECK(is(evaluate(runtime), DENIED("policy_invocation_failed")));
}

/* Answers the call before this one, which has returned, and not its own. */
static CALLBACK(answer_the_last_call) {
  ticket *last = user_data;
  reply(last->call, ACS_REPLY_OK, TEXT("true"));
  *last = (ticket){reply, call};
}

static void late_reply(void) {
  ticket last = {0};
  acs_runtime runtime = annotated_by(answer_the_last_call, &last);
  CHECK(is(evaluate(runtime), DENIED("annotation_failed")));
  CHECK(is(evaluate(runtime), DENIED("annotation_failed")));
  acs_runtime_free(runtime);
  last.reply(last.call, ACS_REPLY_OK, TEXT("true"));
}

static CALLBACK(reply_twice) {
  reply(call, ACS_REPLY_OK, TEXT("true"));
  reply(call, ACS_REPLY_OK, TEXT("true"));
}

static void second_reply(void) {
  CHECK(is(evaluate(annotated_by(reply_twice, NULL)), DENIED("annotation_failed")));
}

typedef struct script {
  int32_t status;
  const char *json;
  size_t len;
  const char *expected;
} script;

static CALLBACK(follow_script) {
  const script *line = user_data;
  reply(call, line->status, line->json, line->len);
}

static void bad_replies(void) {
  script lines[] = {
      {ACS_REPLY_OK, TEXT("true"), ALLOWED},
      {ACS_REPLY_FAILED, TEXT("true"), DENIED("annotation_failed")},
      {ACS_REPLY_TIMED_OUT, TEXT("true"), DENIED("annotation_timeout")},
      {-7, TEXT("true"), DENIED("annotation_failed")},
      {ACS_REPLY_OK, NULL, 4, DENIED("annotation_failed")},
      {ACS_REPLY_OK, "true", SIZE_MAX, DENIED("annotation_failed")},
      {ACS_REPLY_OK, "true", sizeof "true", DENIED("annotation_failed")},
      {ACS_REPLY_OK, TEXT("\"\xff\""), DENIED("annotation_failed")},
  };
  for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
    CHECK(is(evaluate(annotated_by(follow_script, &lines[i])), lines[i].expected));
  }
}

static CALLBACK(reply_slowly) {
  usleep(100 * 1000);
  reply(call, ACS_REPLY_OK, TEXT("true"));
}

static void reply_after_the_timeout(void) {
  acs_runtime runtime =
      configured("{\"annotator_timeout_ms\": 5, " MANIFEST "}", reply_slowly, NULL);
  CHECK(is(evaluate(runtime), DENIED("annotation_timeout")));
}

static void *reply_and_scribble(void *argument) {
  const ticket *open = argument;
  char json[] = "true";
  open->reply(open->call, ACS_REPLY_OK, TEXT(json));
  memset(json, 'x', sizeof json);
  return NULL;
}

static CALLBACK(hand_to_a_thread) {
  ticket open = {reply, call};
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, reply_and_scribble, &open) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
}

static void reply_from_another_thread(void) {
  CHECK(is(evaluate(annotated_by(hand_to_a_thread, NULL)), ALLOWED));
}

static CALLBACK(evaluate_again) {
  static int depth;
  if (++depth < 20) {
    CHECK(is(evaluate(*(acs_runtime *)user_data), ALLOWED));
  }
  reply(call, ACS_REPLY_OK, TEXT("true"));
}

static void callback_that_evaluates(void) {
  static acs_runtime runtime;
  runtime = annotated_by(evaluate_again, &runtime);
  CHECK(is(evaluate(runtime), ALLOWED));
}

static CALLBACK(free_the_runtime) {
  acs_runtime_free(*(acs_runtime *)user_data);
  reply(call, ACS_REPLY_OK, TEXT("true"));
}

static void callback_that_frees_its_runtime(void) {
  static acs_runtime runtime;
  runtime = annotated_by(free_the_runtime, &runtime);
  CHECK(is(evaluate(runtime), ALLOWED));
  CHECK(is(evaluate(runtime), DENIED("request_invalid")));
}

/* Go's runtime aborts if it ever takes a small number for a pointer. */
static void user_data_that_is_no_address(void) {
  acs_runtime runtime = annotated_by(approve, (void *)1);
  for (int i = 0; i < 1000; i++) {
    CHECK(is(evaluate(runtime), ALLOWED));
  }
}

int main(int argc, char **argv) {
  const scenario all[] = {
      SCENARIO(annotator_that_never_replies),
      SCENARIO(policy_that_never_replies),
      SCENARIO(late_reply),
      SCENARIO(second_reply),
      SCENARIO(bad_replies),
      SCENARIO(reply_after_the_timeout),
      SCENARIO(reply_from_another_thread),
      SCENARIO(callback_that_evaluates),
      SCENARIO(callback_that_frees_its_runtime),
      SCENARIO(user_data_that_is_no_address),
      {0},
  };
  return run_scenario(all, argc, argv);
}
