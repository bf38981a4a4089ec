/* Calls that may block. Each gets its own thread: libuv's pool has four, which
 * fs and crypto need, and Node waits for that pool before it exits. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "addon.h"

#ifdef _WIN32
#include <process.h>
#include <windows.h>
static SRWLOCK jobs_lock = SRWLOCK_INIT;
static void lock_jobs(void) { AcquireSRWLockExclusive(&jobs_lock); }
static void unlock_jobs(void) { ReleaseSRWLockExclusive(&jobs_lock); }
#else
#include <pthread.h>
static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static void lock_jobs(void) { pthread_mutex_lock(&jobs_lock); }
static void unlock_jobs(void) { pthread_mutex_unlock(&jobs_lock); }
#endif

/* The thread and Node both own a job, because a worker can end before the call
 * does. Whichever finishes last frees it. */
typedef struct {
  acs_runtime runtime;
  char operation[OPERATION_NAME_SIZE];
  char *arguments, *answer;
  size_t arguments_length, answer_length;
  napi_deferred deferred;
  napi_threadsafe_function notify; /* NULL once Node is done with the job */
  bool thread_done;
} job;

static void free_job(job *work) {
  free(work->arguments);
  acs_free(work->answer);
  free(work);
}

static void reject(napi_env env, napi_deferred deferred, const char *text) {
  napi_value message, error;
  if (napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &message) == napi_ok &&
      napi_create_error(env, NULL, message, &error) == napi_ok) {
    napi_reject_deferred(env, deferred, error);
  }
}

static void settle(napi_env env, napi_value callback, void *context, void *data) {
  (void)callback, (void)data;
  if (env == NULL) {
    return; /* The worker is ending, and the job may be gone. */
  }
  job *work = context;
  napi_value text;
  if (work->answer == NULL) {
    reject(env, work->deferred, "libacs could not start a thread");
  } else if (napi_create_string_utf8(env, work->answer, work->answer_length, &text) == napi_ok) {
    napi_resolve_deferred(env, work->deferred, text);
  } else {
    reject(env, work->deferred, "the answer is too long for a string");
  }
}

static void node_finished(napi_env env, void *data, void *hint) {
  (void)env, (void)hint;
  job *work = data;
  lock_jobs();
  work->notify = NULL;
  bool last = work->thread_done;
  unlock_jobs();
  if (last) {
    free_job(work);
  }
}

static void thread_finished(job *work) {
  lock_jobs();
  bool last = work->notify == NULL;
  if (!last &&
      napi_call_threadsafe_function(work->notify, NULL, napi_tsfn_nonblocking) == napi_ok) {
    napi_release_threadsafe_function(work->notify, napi_tsfn_release);
  }
  work->thread_done = true;
  unlock_jobs();
  if (last) {
    free_job(work);
  }
}

static void run(void *data) {
  job *work = data;
  work->answer = acs_call(work->runtime, work->operation, work->arguments, work->arguments_length,
                          &work->answer_length);
  thread_finished(work);
}

#ifdef _WIN32

static bool start_thread(job *work) { return _beginthread(run, 0, work) != (uintptr_t)-1; }

#else

static void *run_thread(void *data) {
  run(data);
  return NULL;
}

static bool start_thread(job *work) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) {
    return false;
  }
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  bool started = pthread_create(&thread, &attributes, run_thread, work) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

#endif

napi_value call_in_background(napi_env env, acs_runtime runtime, const char *operation,
                              char *arguments, size_t length) {
  job *work = calloc(1, sizeof *work);
  napi_value promise, name;
  if (work == NULL || napi_create_promise(env, &work->deferred, &promise) != napi_ok ||
      napi_create_string_utf8(env, "libacs", NAPI_AUTO_LENGTH, &name) != napi_ok ||
      napi_create_threadsafe_function(env, NULL, NULL, name, 0, 1, work, node_finished, work,
                                      settle, &work->notify) != napi_ok) {
    free(arguments);
    free(work);
    napi_throw_error(env, NULL, "libacs could not start a background call");
    return NULL;
  }
  work->runtime = runtime;
  memcpy(work->operation, operation, OPERATION_NAME_SIZE);
  work->arguments = arguments;
  work->arguments_length = length;
  if (!start_thread(work)) {
    thread_finished(work);
  }
  return promise;
}
