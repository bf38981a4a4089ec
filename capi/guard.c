#include "guard.h"

#include "_cgo_export.h"

#ifdef _WIN32

bool libacs_forked(void) { return false; }

#else

#include <pthread.h>

static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

bool libacs_forked(void) { return forked; }

#endif

#ifdef __linux__

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>

/* .NET suspends threads for its garbage collector with SIGRTMIN. Loading Go moves
 * that handler to the small alternate stack, which it overflows. Moved back, it
 * would run on a goroutine's stack, so the signal also waits while a thread is in Go. */
static atomic_bool masking;
static _Thread_local bool thread_known_to_go;

int __real_sigaction(int number, const struct sigaction *action, struct sigaction *previous);

/* Go changes the handler while the library loads, and a collection can come before
 * mask_signals does. The .NET package therefore loads on a thread of this name, and
 * the linker sends Go's calls of sigaction here. */
int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  char thread[16] = "";
  if (number == SIGRTMIN && action != NULL && (action->sa_flags & SA_ONSTACK) &&
      prctl(PR_GET_NAME, thread) == 0 && strcmp(thread, "libacs-dotnet") == 0) {
    action = NULL;
  }
  return __real_sigaction(number, action, previous);
}

void libacs_mask_signals(void) {
  struct sigaction action;
  if (sigaction(SIGRTMIN, NULL, &action) == 0 && (action.sa_flags & SA_ONSTACK)) {
    action.sa_flags &= ~SA_ONSTACK;
    sigaction(SIGRTMIN, &action, NULL);
  }
  atomic_store(&masking, true);
}

/* Returns whether the signal was blocked before. */
static bool change_mask(int how) {
  sigset_t only, before;
  sigemptyset(&only);
  sigaddset(&only, SIGRTMIN);
  pthread_sigmask(how, &only, &before);
  return sigismember(&before, SIGRTMIN) == 1;
}

bool libacs_enter(void) {
  if (!atomic_load_explicit(&masking, memory_order_relaxed)) {
    return false;
  }
  bool was_blocked = change_mask(SIG_BLOCK);
  if (!thread_known_to_go) {
    /* Go unblocks the signal on a thread's first call, so spend that on nothing. */
    thread_known_to_go = true;
    libacsRuntimeFree(ACS_NO_RUNTIME);
    change_mask(SIG_BLOCK);
  }
  return !was_blocked;
}

void libacs_leave(bool unblock) {
  if (unblock) {
    change_mask(SIG_UNBLOCK);
  }
}

#else

void libacs_mask_signals(void) {}
bool libacs_enter(void) { return false; }
void libacs_leave(bool unblock) { (void)unblock; }

#endif
