/* Calls that may block. They run inside the library, and one thread collects their answers
 * for the whole process. It is not from libuv's pool, which Node waits for before it exits. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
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

/* Its address names the queue, because another copy of the addon may share the library. */
static bool collecting;
#define QUEUE "\"queue\":\"node-%p\""
#define TICKET "{\"ticket\":"
#define ANSWER ",\"answer\":"
enum { ENVELOPE_SIZE = 128 + OPERATION_NAME_SIZE };

#define REFUSAL(text) \
  "{\"error\":{\"reason\":\"runtime_error:resource_limit_exceeded\",\"message\":\"" text "\"}}"

/* The collector and Node both own a job, because a worker can end before the call
 * does. Whichever finishes last frees it. Its address is its ticket. */
typedef struct {
  char *buffer; /* from the library, or NULL */
  const char *answer;
  size_t answer_length;
  napi_deferred deferred;
  napi_threadsafe_function notify; /* NULL once Node is done with the job */
  bool answered;
} job;

static void free_job(job *work) {
  acs_free(work->buffer);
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
  if (napi_create_string_utf8(env, work->answer, work->answer_length, &text) == napi_ok) {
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
  bool last = work->answered;
  unlock_jobs();
  if (last) {
    free_job(work);
  }
}

static void answer(job *work, char *buffer, const char *text, size_t length) {
  lock_jobs();
  work->buffer = buffer;
  work->answer = text;
  work->answer_length = length;
  bool last = work->notify == NULL;
  if (!last &&
      napi_call_threadsafe_function(work->notify, NULL, napi_tsfn_nonblocking) == napi_ok) {
    napi_release_threadsafe_function(work->notify, napi_tsfn_release);
  }
  work->answered = true;
  unlock_jobs();
  if (last) {
    free_job(work);
  }
}

/* Not with strtoull, which glibc 2.38 can link to a symbol that older ones lack. */
static job *read_ticket(const char *collected) {
  uintptr_t ticket = 0;
  if (strncmp(collected, TICKET, strlen(TICKET)) == 0) {
    for (const char *digit = collected + strlen(TICKET); *digit != ','; digit++) {
      ticket = 10 * ticket + (*digit - '0');
    }
  }
  return (job *)ticket;
}

static void collect(void *unused) {
  (void)unused;
  char request[ENVELOPE_SIZE];
  size_t request_length = snprintf(request, sizeof request, "{" QUEUE "}", (void *)&collecting);
  for (;;) {
    size_t length;
    char *buffer = acs_call(ACS_NO_RUNTIME, "collect", request, request_length, &length);
    job *work = read_ticket(buffer);
    if (work == NULL) {
      acs_free(buffer);
      break;
    }
    const char *text = strchr(buffer, ',') + strlen(ANSWER);
    answer(work, buffer, text, buffer + length - 1 - text);
  }
  lock_jobs();
  collecting = false;
  unlock_jobs();
}

#ifdef _WIN32

static bool start_thread(void) { return _beginthread(collect, 0, NULL) != (uintptr_t)-1; }

#else

static void *run_thread(void *unused) {
  collect(unused);
  return NULL;
}

static bool start_thread(void) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) {
    return false;
  }
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  bool started = pthread_create(&thread, &attributes, run_thread, NULL) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

#endif

static bool ensure_collector(void) {
  lock_jobs();
  bool running = collecting = collecting || start_thread();
  unlock_jobs();
  return running;
}

/* Sees to it that the job gets an answer, now or from the collector. */
static void submit(job *work, acs_runtime runtime, const char *operation, const char *arguments,
                   size_t length) {
  static const char no_thread[] =
      REFUSAL("no thread was available: the system refused to start one");
  static const char no_memory[] = REFUSAL("libacs ran out of memory");
  if (!ensure_collector()) {
    answer(work, NULL, no_thread, strlen(no_thread));
    return;
  }
  char *request = malloc(ENVELOPE_SIZE + length);
  if (request == NULL) {
    answer(work, NULL, no_memory, strlen(no_memory));
    return;
  }
  size_t used =
      snprintf(request, ENVELOPE_SIZE,
               TICKET "%" PRIuPTR "," QUEUE ",\"operation\":\"%s\",\"arguments\":", (uintptr_t)work,
               (void *)&collecting, operation);
  memcpy(request + used, arguments, length);
  request[used + length] = '}';
  size_t reply_length;
  char *reply = acs_call(runtime, "submit", request, used + length + 1, &reply_length);
  free(request);
  if (strncmp(reply, "{\"error\":", strlen("{\"error\":")) == 0) {
    answer(work, reply, reply, reply_length);
  } else {
    acs_free(reply);
  }
}

napi_value call_in_background(napi_env env, acs_runtime runtime, const char *operation,
                              const char *arguments, size_t length) {
  job *work = calloc(1, sizeof *work);
  napi_value promise, name;
  if (work == NULL || napi_create_promise(env, &work->deferred, &promise) != napi_ok ||
      napi_create_string_utf8(env, "libacs", NAPI_AUTO_LENGTH, &name) != napi_ok ||
      napi_create_threadsafe_function(env, NULL, NULL, name, 0, 1, work, node_finished, work,
                                      settle, &work->notify) != napi_ok) {
    free(work);
    napi_throw_error(env, NULL, "libacs could not start a background call");
    return NULL;
  }
  submit(work, runtime, operation, arguments, length);
  return promise;
}
