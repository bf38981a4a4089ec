/* libuv installs signal handlers without SA_ONSTACK. One that fires while its
 * thread is in Go runs on a goroutine's small stack and corrupts it. */
#include "addon.h"

#ifdef _WIN32

void guard_signals(void) {}
void guard_signals_if_due(void) {}

#else

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { LAST_STANDARD_SIGNAL = 31, SWEEP_INTERVAL_MS = 10 };

static void guard_signal(int number) {
  struct sigaction action;
  if (sigaction(number, NULL, &action) == 0 && !(action.sa_flags & SA_ONSTACK) &&
      action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
    action.sa_flags |= SA_ONSTACK;
    sigaction(number, &action, NULL);
  }
}

void guard_signals(void) {
  for (int number = 1; number <= LAST_STANDARD_SIGNAL; number++) {
    guard_signal(number);
  }
}

/* A sweep costs about as much as a decision, so it is spaced out. It finds the
 * handlers of other threads and addons; process.on() triggers one at once.
 * Nothing announces the SIGCHLD handler, so that one is checked every time. */
void guard_signals_if_due(void) {
  static atomic_llong next_sweep_ms;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  long long now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
  if (now_ms < atomic_load_explicit(&next_sweep_ms, memory_order_relaxed)) {
    guard_signal(SIGCHLD);
    return;
  }
  guard_signals();
  atomic_store_explicit(&next_sweep_ms, now_ms + SWEEP_INTERVAL_MS, memory_order_relaxed);
}

#endif
