/* A signal handler without SA_ONSTACK can run on a goroutine's small stack, and corrupt it.
 * Go adds the flag to the handlers that it finds when it starts. Linked into a program, it
 * starts before main and finds none, and tokio, signal-hook and ctrlc leave the flag out.
 * So the program gets this sigaction in place of glibc's. */
#include <signal.h>
#include <stddef.h>

int __sigaction(int number, const struct sigaction *action, struct sigaction *previous);

int sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  if (action == NULL) {
    return __sigaction(number, NULL, previous);
  }
  struct sigaction on_stack = *action;
  on_stack.sa_flags |= SA_ONSTACK;
  return __sigaction(number, &on_stack, previous);
}
