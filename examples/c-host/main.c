/* A C host with both callbacks. docs/c.md says how to build it. Run it in this folder. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <acs.h>

/* This host has one thread. With more, the callbacks would need a lock. */
typedef struct host {
  int tool_calls_left;
} host;

static void send_json(acs_reply_fn reply, uint64_t call, const char *json) {
  reply(call, ACS_REPLY_OK, json, strlen(json));
}

/* The request holds the whole policy input, so this looks at all of the snapshot. */
static void find_secrets(void *user_data, const char *request, size_t request_len,
                         acs_reply_fn reply, uint64_t call) {
  (void)user_data;
  (void)request_len;
  bool found = strstr(request, "PRIVATE KEY") != NULL;
  send_json(reply, call, found ? "{\"found\": true}" : "{\"found\": false}");
}

static void spend_quota(void *user_data, const char *request, size_t request_len,
                        acs_reply_fn reply, uint64_t call) {
  host *self = user_data;
  (void)request;
  (void)request_len;
  if (self->tool_calls_left == 0) {
    send_json(reply, call, "{\"decision\": \"deny\", \"reason\": \"quota_spent\"}");
    return;
  }
  self->tool_calls_left--;
  send_json(reply, call, "{\"decision\": \"allow\"}");
}

/* Goes ahead on an allow and on nothing else. A host that also carries out warn,
 * transform and escalate reads the result with its JSON library. */
static bool allowed(acs_runtime runtime, const char *request) {
  static const char allow[] = "{\"verdict\":{\"decision\":\"allow\"";
  char *result = acs_evaluate(runtime, request, strlen(request), NULL);
  bool is_allow = strncmp(result, allow, sizeof allow - 1) == 0;
  acs_free(result);
  return is_allow;
}

static void attempt(acs_runtime runtime, const char *label, const char *request) {
  printf("%s: %s\n", label, allowed(runtime, request) ? "allowed" : "blocked");
}

int main(void) {
  if (acs_abi_version() != ACS_ABI_VERSION) {
    fputs("libacs does not match acs.h\n", stderr);
    return 1;
  }

  /* Without dispatch_types, the policy callback would get the Rego policy too. */
  const char *config = "{\"manifest_path\": \"manifest.yaml\", \"dispatch_types\": [\"custom\"]}";
  host self = {.tool_calls_left = 1};
  acs_callbacks callbacks = {.size = sizeof callbacks,
                             .user_data = &self,
                             .annotator = find_secrets,
                             .policy = spend_quota};
  char *error = NULL;
  acs_runtime runtime = acs_runtime_new(config, strlen(config), &callbacks, &error);
  if (runtime == ACS_NO_RUNTIME) {
    fprintf(stderr, "%s\n", error);
    acs_free(error);
    return 1;
  }

  const char *search =
      "{\"intervention_point\": \"pre_tool_call\", \"snapshot\":"
      " {\"tool_call\": {\"name\": \"search\", \"args\": {\"query\": \"trains\"}}}}";
  attempt(runtime, "a question",
          "{\"intervention_point\": \"input\", \"snapshot\": {\"input\": \"When is my train?\"}}");
  attempt(runtime, "a pasted key",
          "{\"intervention_point\": \"input\", \"snapshot\": {\"input\": \"BEGIN PRIVATE KEY\"}}");
  attempt(runtime, "first search", search);
  attempt(runtime, "second search", search);
  attempt(runtime, "a broken request", "{\"intervention_point\":");

  acs_runtime_free(runtime);
  return 0;
}
