/* Makes the ABI calls that standard input asks for, so that a driver with a JSON
 * library can run the golden corpus through C.
 *
 * A message in either direction is a letter, a length and a newline, then that
 * many bytes. In: 'a' and 'p' add a callback to the next runtime, 'n' makes it,
 * 'e' evaluates, and 'o' or 'f' answers a callback with output or failure.
 * Out: 'A' or 'P' with a callback's request, and 'R' with a result or an error. */
#include "support.h"

typedef struct message {
  char kind;
  char *text;
  size_t len;
} message;

/* The kind is 0 at the end of input. */
static message receive(void) {
  char head[32];
  if (fgets(head, sizeof head, stdin) == NULL) {
    return (message){0};
  }
  message got = {head[0], NULL, strtoul(head + 1, NULL, 10)};
  CHECK(got.len < 1U << 30U);
  got.text = malloc(got.len + 1);
  CHECK(got.text != NULL && fread(got.text, 1, got.len, stdin) == got.len);
  return got;
}

static void send_text(char kind, const char *text, size_t len) {
  CHECK(strlen(text) == len);
  printf("%c%zu\n%s", kind, len, text);
  CHECK(fflush(stdout) == 0);
}

static void ask_driver(char kind, const char *request, size_t len, acs_reply_fn reply,
                       uint64_t call) {
  send_text(kind, request, len);
  message answer = receive();
  reply(call, answer.kind == 'o' ? ACS_REPLY_OK : ACS_REPLY_FAILED, answer.text, answer.len);
  free(answer.text);
}

static CALLBACK(annotator) { ask_driver('A', request, request_len, reply, call); }

static CALLBACK(policy) { ask_driver('P', request, request_len, reply, call); }

int main(void) {
  acs_callbacks callbacks = {.size = sizeof callbacks};
  acs_runtime runtime = ACS_NO_RUNTIME;
  for (message got = receive(); got.kind != 0; got = receive()) {
    char *answer = NULL;
    size_t len = 0;
    switch (got.kind) {
      case 'a':
        callbacks.annotator = annotator;
        break;
      case 'p':
        callbacks.policy = policy;
        break;
      case 'n':
        acs_runtime_free(runtime);
        runtime = acs_runtime_new(got.text, got.len, &callbacks, &answer);
        CHECK((runtime == ACS_NO_RUNTIME) == (answer != NULL));
        send_text('R', answer ? answer : "{}", strlen(answer ? answer : "{}"));
        callbacks = (acs_callbacks){.size = sizeof callbacks};
        break;
      default:
        CHECK(got.kind == 'e');
        answer = acs_evaluate(runtime, got.text, got.len, &len);
        send_text('R', answer, len);
    }
    acs_free(answer);
    free(got.text);
  }
  acs_runtime_free(runtime);
  return 0;
}
