/* Threads, forks, signals and closed streams. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { THREADS = 32 };

static _Atomic acs_runtime shared;
static atomic_int arrived;

static void in_threads(void *(*work)(void *), void (*meanwhile)(void)) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
  }
  if (meanwhile != NULL) {
    meanwhile();
  }
  for (int i = 0; i < THREADS; i++) {
    CHECK(pthread_join(threads[i], NULL) == 0);
  }
}

static void wait_for_arrivals(int count) {
  while (arrived < count) {
    usleep(1000);
  }
}

static _Thread_local bool approving;

static CALLBACK(answer_for_this_thread) {
  reply(call, ACS_REPLY_OK, TEXT(approving ? "true" : "false"));
}

static void *alternate_answers(UNUSED void *argument) {
  for (int i = 0; i < 100; i++) {
    approving = !approving;
    CHECK(is(evaluate(shared), approving ? ALLOWED : DENIED("policy_invocation_failed")));
  }
  return NULL;
}

static void many_threads_get_their_own_answers(void) {
  shared = annotated_by(answer_for_this_thread, NULL);
  in_threads(alternate_answers, NULL);
}

static void *evaluate_until_freed(UNUSED void *argument) {
  char *result = evaluate(shared);
  for (; starts(result, ALLOWED); result = evaluate(shared)) {
    acs_free(result);
    arrived++;
  }
  CHECK(is(result, DENIED("request_invalid")));
  acs_runtime_free(shared);
  return NULL;
}

static void free_when_busy(void) {
  wait_for_arrivals(500);
  acs_runtime_free(shared);
}

static void free_during_calls(void) {
  shared = annotated_by(approve, NULL);
  in_threads(evaluate_until_freed, free_when_busy);
}

static CALLBACK(hang) {
  arrived++;
  for (;;) {
    pause();
  }
}

static void *evaluate_once(UNUSED void *argument) {
  CHECK(is(evaluate(shared), ALLOWED));
  return NULL;
}

static void exit_while_a_callback_hangs(void) {
  shared = annotated_by(hang, NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, evaluate_once, NULL) == 0);
  wait_for_arrivals(1);
  acs_runtime_free(shared);
  CHECK(is(evaluate(annotated_by(approve, NULL)), ALLOWED));
}

static void thread_with_a_small_stack(void) {
  shared = annotated_by(approve, NULL);
  pthread_attr_t small;
  pthread_t thread;
  CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 128U << 10U) == 0);
  CHECK(pthread_create(&thread, &small, evaluate_once, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
}

static void forked_child_refuses(void) {
  acs_runtime runtime = annotated_by(approve, NULL);
  char *from_parent = evaluate(runtime);
  pid_t child = fork();
  if (child == 0) {
    CHECK(is(from_parent, ALLOWED));
    /* Enough calls that Go, if entered, would collect garbage and hang. */
    for (int i = 0; i < 10000; i++) {
      CHECK(is(evaluate(runtime), DENIED("request_invalid")));
    }
    char *error = NULL;
    CHECK(acs_runtime_new(TEXT("{" MANIFEST "}"), NULL, &error) == ACS_NO_RUNTIME);
    CHECK(strstr(error, "fork") != NULL && is(error, FAILED));
    CHECK(is(acs_call(runtime, "evaluate", TEXT(REQUEST), NULL), DENIED("request_invalid")));
    CHECK(is(acs_call(ACS_NO_RUNTIME, "version", TEXT("{}"), NULL), FAILED));
    acs_runtime_free(runtime);
    _exit(0);
  }
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  CHECK(is(from_parent, ALLOWED) && is(evaluate(runtime), ALLOWED));
}

/* The policy calls print, and a write to either stream would raise SIGPIPE. */
static void closed_stdout_and_stderr(void) {
  int ends[2];
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
  CHECK(dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  CHECK(is(evaluate(annotated_by(approve, NULL)), ALLOWED));
  CHECK(acs_runtime_new(TEXT("{\"manifest\": \"[\"}"), NULL, NULL) == ACS_NO_RUNTIME);
  CHECK(close(STDOUT_FILENO) == 0 && close(STDERR_FILENO) == 0);
  CHECK(is(evaluate(annotated_by(approve, NULL)), ALLOWED));
}

static atomic_int signals_seen;

static void count_signal(UNUSED int number) { signals_seen++; }

static void interrupt_repeatedly(void) {
  while (arrived < 500 || signals_seen < 50) {
    CHECK(kill(getpid(), SIGINT) == 0);
    usleep(200);
  }
  acs_runtime_free(shared);
}

static void host_keeps_its_signal_handler(void) {
  struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_ONSTACK};
  CHECK(sigaction(SIGINT, &action, NULL) == 0);
  shared = annotated_by(approve, NULL);
  in_threads(evaluate_until_freed, interrupt_repeatedly);
}

static void variable_set_after_load(void) {
  CHECK(setenv("ACS_OPA_TIMEOUT_MS", "4321", 1) == 0);
  char *description = acs_call(annotated_by(approve, NULL), "describe", TEXT("{}"), NULL);
  CHECK(strstr(description, "\"policy_timeout_ms\":4321") != NULL);
  acs_free(description);
}

int main(int argc, char **argv) {
  const scenario all[] = {
      SCENARIO(many_threads_get_their_own_answers),
      SCENARIO(free_during_calls),
      SCENARIO(exit_while_a_callback_hangs),
      SCENARIO(thread_with_a_small_stack),
      SCENARIO(forked_child_refuses),
      SCENARIO(closed_stdout_and_stderr),
      SCENARIO(host_keeps_its_signal_handler),
      SCENARIO(variable_set_after_load),
      {0},
  };
  return run_scenario(all, argc, argv);
}
