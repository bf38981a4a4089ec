import assert from "node:assert/strict";
import { test } from "node:test";
import { AgentControlSuspendedError, ApprovalResolution, LabelTracker } from "libacs";
import {
  assertBlocked,
  DENY,
  ESCALATE,
  execute,
  mustNotRun,
  never,
  PACKAGE,
  rejection,
  scripted,
  withRego,
} from "./support.mjs";

const MISMATCH = "runtime_error:approval_action_mismatch";
const FAILED = "runtime_error:approval_resolver_failed";
const approve = (_, result) => ApprovalResolution.allow(result.actionIdentity);
const suspend = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
const escalating = (options, approval) => scripted({ pre_tool_call: ESCALATE }, options, { approval }).control;
const blocks = (control, reason, args = {}) =>
  assertBlocked(control.runTool("t", args, mustNotRun), "pre_tool_call", reason);
const runs = async (control, options) =>
  assert.equal((await control.runTool("t", 2n ** 60n, String, options)).value, `${2n ** 60n}`);

test("the call's resolver comes before the instance's, and that before a named one", async () => {
  const approval = { default_resolver: "desk" };
  await runs(escalating({ approvalResolver: mustNotRun }), { approvalResolver: approve });
  await runs(escalating({ approvalResolver: approve, approvalResolvers: { desk: mustNotRun } }, approval));
  await runs(escalating({ approvalResolvers: { desk: async (...given) => approve(...given) } }, approval));
  await blocks(
    escalating({ approvalResolvers: { other: approve } }, approval),
    "runtime_error:approval_resolver_missing",
  );
  await blocks(escalating({}), "ask");
});

test("only an approval of this very action lets it run", async () => {
  const args = { amount: 1 };
  const cases = [
    [() => ApprovalResolution.deny(), "ask"],
    [() => ApprovalResolution.allow(), MISMATCH],
    [() => ApprovalResolution.allow("sha256:other"), MISMATCH],
    [() => ApprovalResolution.suspend("ticket"), MISMATCH],
    [(point, result) => ((result.policyInput.snapshot.extra = 1), approve(point, result)), MISMATCH],
    [(point, result) => ((result.actionIdentity = "sha256:other"), approve(point, result)), MISMATCH],
    [(point, result) => (args.amount++, approve(point, result)), MISMATCH],
    [(point, result) => (args.amount++, suspend(point, result)), MISMATCH],
    [() => true, FAILED],
    [() => undefined, FAILED],
    [() => ({ outcome: "timed_out" }), FAILED],
  ];
  for (const [approvalResolver, reason] of cases) await blocks(escalating({ approvalResolver }), reason, args);
});

test("a resolver that throws blocks, with its error as the cause", async () => {
  const cause = new Error("down");
  const error = await blocks(escalating({ approvalResolver: () => Promise.reject(cause) }), FAILED);
  assert.equal(error.cause, cause);
  assert.equal(error.result.verdict.message, "Approval resolver failed closed.");
  assert.equal(error.result.policyInput.intervention_point, "pre_tool_call");
});

test("enforce obeys a result by itself", async () => {
  const control = escalating({});
  const result = await control.evaluateInterventionPoint("pre_tool_call", { tool_call: { args: 1 } });
  await control.enforce("pre_tool_call", result, "enforce", approve);
  await control.enforce("pre_tool_call", { ...result }, "enforce", approve);
  await control.enforce("pre_tool_call", result, "evaluate_only");
  await assertBlocked(control.enforce("pre_tool_call", result), "pre_tool_call", "ask");
  await assert.rejects(control.enforce("pre_tool_call", result, "enforced"), TypeError);
});

test("the manifest's timeout applies, and cannot allow without the host", async () => {
  const slow = (onTimeout, options) =>
    escalating({ approvalResolver: never, ...options }, { timeout_seconds: 1, on_timeout: onTimeout });
  const [suspension] = await Promise.all([
    rejection(slow("suspend").runTool("t", {}, mustNotRun)),
    blocks(slow("deny"), FAILED),
    blocks(slow("allow"), FAILED),
    runs(slow("allow", { allowOnApprovalTimeout: true })),
  ]);
  assert.equal(suspension.record.reason, "ask");
});

test("a signal ends the wait for approval", async () => {
  const abort = new AbortController();
  const control = escalating({ approvalResolver: () => (abort.abort("enough"), never()) });
  assert.equal(await rejection(control.runTool("t", {}, mustNotRun, { signal: abort.signal })), "enough");
});

const RULES = `default verdict := {"decision": "allow"}
verdict := {"decision": "escalate", "reason": "ask"} if input.intervention_point == "pre_tool_call"`;

async function suspended(control, args, tool = mustNotRun) {
  const error = await rejection(
    control.runTool("pay", args, tool, { approvalResolver: suspend, snapshot: { user: "u" } }),
  );
  assert.ok(error instanceof AgentControlSuspendedError, error);
  return error;
}

test("a suspended action resumes in another process", async () => {
  const error = await suspended(withRego(RULES), { cents: 2n ** 60n });
  assert.equal(error.message, "Agent Control Specification suspended pre_tool_call pending approval (ask).");
  assert.equal(error.handle, "ticket");
  const program = `
    import { ApprovalResolution } from "libacs";
    import { withRego } from "./test/support.mjs";
    const record = JSON.parse(process.argv[2]);
    const approval = ApprovalResolution.allow(record.action_identity);
    const { value, postResult } = await withRego(process.argv[1]).resume(record, approval, (args) => "paid " + args.cents);
    console.log(value, Object.keys(postResult.policyInput.snapshot).join());`;
  const args = ["--input-type=module", "-e", program, RULES, JSON.stringify(error.record)];
  const { stdout } = await execute(process.execPath, args, { cwd: PACKAGE });
  assert.equal(stdout, `paid ${2n ** 60n} tool_call,tool_result,user\n`);
});

test("a record approves neither other arguments nor a changed policy", async () => {
  const control = withRego(RULES);
  const { record } = await suspended(control, { cents: 100 });
  const { record: other } = await suspended(control, { cents: 999 });
  const approval = ApprovalResolution.allow(record.action_identity);
  const refused = (promise, reason = MISMATCH) => assertBlocked(promise, "pre_tool_call", reason);
  await refused(control.resume({ ...record, policy_input: other.policy_input }, approval, mustNotRun));
  await refused(control.resume(other, approval, mustNotRun));
  await refused(withRego(`${RULES}\nunused := 1`).resume(record, approval, mustNotRun));
  await refused(control.resume(record, ApprovalResolution.deny(), mustNotRun), "ask");
  await refused(control.resume({ ...record, version: 2 }, approval, mustNotRun), "runtime_error:request_invalid");
  await assert.rejects(control.resume(record, approval), /needs the action/);
});

test("a resumed action's outcome is judged", async () => {
  const { control } = scripted({ pre_tool_call: ESCALATE, post_tool_call: DENY });
  const { record } = await suspended(control, {});
  const approval = ApprovalResolution.allow(record.action_identity);
  await assertBlocked(
    control.resume(record, approval, () => 1, { mode: "evaluate_only" }),
    "post_tool_call",
    "no",
  );
});

test("resuming after the action delivers its result and does not run it again", async () => {
  const { control } = scripted({ post_tool_call: ESCALATE });
  const { record } = await suspended(control, {}, () => "receipt");
  const resumed = await control.resume(record, ApprovalResolution.allow(record.action_identity), mustNotRun);
  assert.deepEqual(resumed, { value: "receipt", interventionPoint: "post_tool_call" });
});

test("a suspended verdict's labels are carried once it is resumed", async () => {
  const labelTracker = new LabelTracker();
  const { control } = scripted({ post_tool_call: { ...ESCALATE, result_labels: ["secret"] } }, { labelTracker });
  const { record } = await suspended(control, {}, () => "receipt");
  assert.deepEqual(labelTracker.labels, []);
  await control.resume(record, ApprovalResolution.allow(record.action_identity));
  assert.deepEqual(labelTracker.labels, ["secret"]);
});
