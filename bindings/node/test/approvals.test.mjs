import assert from "node:assert/strict";
import { test } from "node:test";
import { AgentControlSuspendedError, ApprovalResolution, guardTool } from "libacs";
import { assertBlocked, ESCALATE, execute, mustNotRun, PACKAGE, rejection, scripted, withRego } from "./support.mjs";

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
});

test("only an approval of this very action lets it run", async () => {
  const args = { amount: 1 };
  const cases = [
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

test("a refusal that comes late still blocks where a timeout would allow", async () => {
  const approvalResolver = () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1010);
    return ApprovalResolution.deny();
  };
  const approval = { timeout_seconds: 1, on_timeout: "allow" };
  await blocks(escalating({ approvalResolver, allowOnApprovalTimeout: true }, approval), "ask");
});

test("an approval covers a guarded function's other arguments", async () => {
  const options = { amount: 1 };
  const approvalResolver = (point, result) => (options.amount++, approve(point, result));
  const pay = guardTool(escalating({ approvalResolver }), "pay", mustNotRun);
  await assertBlocked(pay("t1", options), "pre_tool_call", MISMATCH);
});

test("resume passes on the approved other arguments, apart from what the policy could not read", async () => {
  const control = escalating({ approvalResolver: suspend });
  const error = await rejection(guardTool(control, "pay", mustNotRun)("t1", String, { amount: 150, log: String }));
  const { value } = await control.resume(error.record, approve(null, error.result), (...given) => given);
  assert.deepEqual(value, ["t1", undefined, { amount: 150 }]);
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

test("resuming after the action delivers its result and does not run it again", async () => {
  const { control } = scripted({ post_tool_call: ESCALATE });
  const { record } = await suspended(control, {}, () => "receipt");
  const resumed = await control.resume(record, ApprovalResolution.allow(record.action_identity), mustNotRun);
  assert.deepEqual(resumed, { value: "receipt", interventionPoint: "post_tool_call" });
});

test("resuming before the action needs the action", async () => {
  const control = withRego(RULES);
  const { record } = await suspended(control, {});
  await assert.rejects(control.resume(record, ApprovalResolution.allow(record.action_identity)), /needs the action/);
});
