// What every adapter owes, on each framework's real package and a scripted model.
// DRIVERS=name,name chooses drivers by their class or their file.
import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { AgentControlSuspendedError } from "libacs";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { loadDrivers } from "./driver.mjs";
import { assertBlocked, execute, folder, PACKAGE } from "./support.mjs";

const ADDRESS = "ann@example.com";
const LONG = "Thank you for waiting so long. ".repeat(8);
const INCREMENTAL = { stream: true, streamRelease: "incremental" };
const STREAMS = { stream: [false, true] };
const RELEASES = { streamRelease: ["whole", "incremental"] };
const TEXT_POINTS = { point: ["post_model_call", "output"] };

const refunds = (...amounts) => amounts.map((amount) => ["refund", { amount }]);
const told = ({ model }) => JSON.stringify(model.requests.at(-1));
const count = (text, part) => text.split(part).length - 1;
const shown = (events) => inspect(events, { depth: 12, maxArrayLength: null, maxStringLength: null });
const text = (turn) => turn.deltas.join("");

function audit(agent, event) {
  const lines = readFileSync(join(agent.folder, "audit.jsonl"), "utf8").trim().split("\n");
  return lines.map((line) => JSON.parse(line)).filter((line) => line.event === event);
}

/** A resolver that always gives one answer, and counts its calls. */
function person(outcome) {
  const resolver = (_, { actionIdentity }) => (resolver.asked++, { outcome, actionIdentity });
  return Object.assign(resolver, { asked: 0 });
}

const scenarios = [];

/** `variants` gives each parameter's values, and the scenario runs on every combination. */
function scenario(name, variants, body) {
  let cases = [{}];
  for (const [key, values] of Object.entries(variants)) {
    cases = cases.flatMap((given) => values.map((value) => ({ ...given, [key]: value })));
  }
  for (const given of cases) {
    const title = [name, ...Object.entries(given).map(([key, value]) => `${key} ${value}`)].join(", ");
    scenarios.push([title, (newAgent) => body(newAgent, given)]);
  }
}

scenario("the policy sees the arguments that the function gets", {}, async (newAgent) => {
  const forced = [{ force: "true" }, { force: 1 }, {}, { force: "false" }];
  const calls = forced.map((force) => ["delete_files", { path: "a", ...force }]);
  const agent = await newAgent([[...calls, ...refunds("-5", "5")], "done"]);
  await agent.say("hi");
  assert.deepEqual(agent.ran.sort(), [
    ["delete_files", "a", false],
    ["refund", 5],
  ]);
  assert.equal(count(told(agent), "Blocked by policy at pre_tool_call: forced"), 3);
  assert.equal(count(told(agent), "Blocked by policy at pre_tool_call: negative"), 1);
});

scenario("arguments and results are redacted", {}, async (newAgent) => {
  const agent = await newAgent([[["fetch_page", { address: `of ${ADDRESS}` }]], "done"]);
  await agent.say("hi", { screened: ["pre_tool_call", "post_tool_call"] });
  assert.deepEqual(agent.ran, [["fetch_page", "of [REDACTED]"]]);
  assert.ok(told(agent).includes("by [REDACTED]"));
});

scenario("what a user wrote is redacted", { point: ["input", "pre_model_call"] }, async (newAgent, { point }) => {
  const agent = await newAgent(["done"]);
  await agent.say(`I am ${ADDRESS}`, { screened: [point] });
  assert.deepEqual([told(agent).includes("I am [REDACTED]"), told(agent).includes(ADDRESS)], [true, false]);
});

scenario("a tool's error is judged, redacted and labelled", {}, async (newAgent) => {
  const agent = await newAgent([[["fetch_page", { address: "broken" }]], [["send_email", { text: "a" }]], "no"]);
  await agent.say("hi", { screened: ["post_tool_call"] });
  assert.ok(told(agent).includes("write to [REDACTED]"));
  assert.doesNotMatch(JSON.stringify(agent.model.requests), /eve@/);
  assert.deepEqual(new Set(agent.ran.map(([name]) => name)), new Set(["fetch_page"]));
  assert.deepEqual(new Set(audit(agent, "failed").map(({ tool }) => tool)), new Set(["fetch_page"]));
});

scenario("a tool's error can be withheld", {}, async (newAgent) => {
  const agent = await newAgent([[["fetch_page", { address: "broken forbidden" }]], "done"]);
  await agent.say("hi", { screened: ["post_tool_call"] });
  assert.match(told(agent), /Blocked by policy at post_tool_call: forbidden/);
  assert.deepEqual([told(agent).includes("the page said"), agent.ran.length], [false, 1]);
});

const POINTS = { point: ["input", "pre_model_call", ...TEXT_POINTS.point] };
scenario("a block is final", { ...POINTS, ...STREAMS }, async (newAgent, { point, stream }) => {
  const agent = await newAgent(["it is forbidden", "a second try"], { stream });
  const said = TEXT_POINTS.point.includes(point) ? "hi" : "forbidden";
  await assertBlocked(agent.say(said, { screened: [point] }), point, "forbidden");
  assert.equal(agent.model.replies.at(-1), "a second try");
  assert.equal(audit(agent, "blocked").length, 1);
  assert.deepEqual(agent.turn.deltas, []);
});

scenario("a blocked tool can end the run", STREAMS, async (newAgent, { stream }) => {
  const agent = await newAgent([refunds(-5), "unused"], { onBlockedTool: "throw", stream });
  await assertBlocked(agent.say("hi"), "pre_tool_call", "negative");
  assert.deepEqual([agent.model.replies, audit(agent, "blocked").length], [["unused"], 1]);
});

scenario("a person who declined is not asked again", {}, async (newAgent) => {
  const approvalResolver = person("deny");
  const agent = await newAgent([refunds(250), "done"], { approvalResolver });
  assert.equal((await agent.say("hi")).answer, "done");
  assert.deepEqual([approvalResolver.asked, agent.ran], [1, []]);
});

const PAUSES = { approved: [true, false], session: [true, false], ...STREAMS };
scenario("an escalation is the framework's pause", PAUSES, async (newAgent, { approved, ...options }) => {
  const agent = await newAgent([refunds(250, 20), "done"], options);
  assert.equal((await agent.say("hi")).paused, 1);
  assert.ok(agent.ran.every(([, amount]) => amount !== 250));
  const turn = await agent.answer(approved);
  assert.deepEqual([turn.answer, turn.paused], ["done", 0]);
  assert.deepEqual(agent.ran.map(([, amount]) => amount).sort(), approved ? [20, 250] : [20]);
  assert.equal(audit(agent, "approved").length, Number(approved));
});

scenario("a resolver that suspends pauses the run", {}, async (newAgent) => {
  const approvalResolver = person("suspend");
  const agent = await newAgent([refunds(250), "done"], { approvalResolver });
  assert.equal((await agent.say("hi")).paused, 1);
  await agent.answer(true);
  assert.deepEqual([approvalResolver.asked, agent.ran], [1, [["refund", 250]]]);
});

scenario("without pausing, a suspension ends the run", {}, async (newAgent) => {
  const options = { approvalResolver: person("suspend"), pauseForApproval: false };
  const agent = await newAgent([refunds(250), "unused"], options);
  await assertBlocked(agent.say("hi"), "pre_tool_call", "large", AgentControlSuspendedError);
  assert.deepEqual(agent.model.replies, ["unused"]);
});

scenario("a pause resumes in a new process", {}, async (newAgent) => {
  const agent = await newAgent([refunds(250), "done", refunds(100, 100, 100), "done"]);
  assert.equal((await agent.say("hi")).paused, 1);
  const args = [
    join(PACKAGE, "test", "driver-resume.mjs"),
    agent.file,
    agent.constructor.name,
    agent.folder,
    agent.url,
  ];
  assert.deepEqual(JSON.parse((await execute(process.execPath, args)).stdout), ["done", [["refund", 250]]]);
  await agent.say("more");
  assert.deepEqual(agent.ran, Array(2).fill(["refund", 100]));
});

scenario("an approval works once", {}, async (newAgent) => {
  const agent = await newAgent([refunds(200), "done", "done again"]);
  await agent.say("hi");
  const names = readdirSync(agent.folder).filter((name) => name.startsWith("acme-"));
  const copies = folder();
  for (const name of names) copyFileSync(join(agent.folder, name), join(copies, name));
  await agent.answer(true);
  for (const name of names) copyFileSync(join(copies, name), join(agent.folder, name));
  await agent.answer(true);
  assert.deepEqual(agent.ran, [["refund", 200]]);
  assert.match(told(agent), /approval_action_mismatch/);
});

scenario("an approval is for the snapshot that was judged", {}, async (newAgent) => {
  const agent = await newAgent([refunds(200), "done"]);
  await agent.say("hi", { user: "ann" });
  await agent.answer(true, { user: "eve" });
  assert.deepEqual(agent.ran, []);
  assert.match(told(agent), /approval_action_mismatch/);
});

scenario("a declined call stays declined when the policy relents", {}, async (newAgent) => {
  const agent = await newAgent([refunds(200), "done"]);
  await agent.say("hi");
  await agent.answer(false, { lenient: true });
  assert.deepEqual(agent.ran, []);
});

scenario("two approvals cannot pass a limit together", {}, async (newAgent) => {
  const agent = await newAgent([refunds(300, 301), "done"]);
  assert.equal((await agent.say("hi")).paused, 2);
  await agent.answer(true);
  assert.equal(agent.ran.length, 1);
  assert.match(told(agent), /sum_limit_exceeded/);
});

scenario("a run streams redacted text", { ...TEXT_POINTS, ...RELEASES }, async (newAgent, { point, streamRelease }) => {
  const agent = await newAgent([refunds(5), `${LONG}Write to ${ADDRESS}. ${LONG}`], { stream: true, streamRelease });
  const turn = await agent.say("hi", { screened: [point] });
  assert.deepEqual([text(turn), turn.answer], Array(2).fill(`${LONG}Write to [REDACTED]. ${LONG}`));
  assert.doesNotMatch(shown(turn.events), /ann@/);
  assert.equal(turn.deltas.length > 5, streamRelease === "incremental");
});

scenario("a stream that nothing changes arrives whole", RELEASES, async (newAgent, { streamRelease }) => {
  const turn = await (await newAgent([LONG], { stream: true, streamRelease })).say("hi");
  assert.deepEqual([text(turn), turn.answer], [LONG, LONG]);
});

scenario("text arrives before the model has finished", {}, async (newAgent) => {
  const agent = await newAgent([LONG + LONG], INCREMENTAL);
  agent.model.mayEnd = new Promise((resolve) => (agent.onText = resolve));
  assert.equal((await agent.say("hi")).answer, LONG + LONG);
});

scenario("a denied stream releases nothing of the match", TEXT_POINTS, async (newAgent, { point }) => {
  const agent = await newAgent([`${LONG}It is forbidden. ${LONG}`], INCREMENTAL);
  await assertBlocked(agent.say("hi", { screened: [point] }), point, "forbidden");
  assert.ok(LONG.startsWith(text(agent.turn) || "nothing"));
  assert.doesNotMatch(shown(agent.turn.events), /forb/);
});

scenario("a rule that only the whole answer meets", RELEASES, async (newAgent, { streamRelease }) => {
  const replies = [{ text: "Let me look.", calls: refunds(5) }, `${LONG}[1]`];
  const turn = await (await newAgent(replies, { stream: true, streamRelease })).say("hi", { must_cite: true });
  assert.deepEqual([text(turn), turn.answer], Array(2).fill(`${LONG}[1]`));
});

scenario("words beside a tool call pass output", RELEASES, async (newAgent, { streamRelease }) => {
  const replies = [{ text: `Asking ${ADDRESS}. `, calls: refunds(5) }, "Done."];
  const turn = await (await newAgent(replies, { stream: true, streamRelease })).say("hi", { screened: ["output"] });
  assert.deepEqual([text(turn), turn.answer], ["Asking [REDACTED]. Done.", "Done."]);
  assert.doesNotMatch(shown(turn.events), /ann@/);
});

scenario("two responses do not run together", RELEASES, async (newAgent, { streamRelease }) => {
  const replies = [{ text: "Let me check.", calls: refunds(5) }, `${ADDRESS} has it.`];
  const turn = await (await newAgent(replies, { stream: true, streamRelease })).say("hi", { screened: ["output"] });
  assert.equal(text(turn), "Let me check.[REDACTED] has it.");
});

scenario("a policy that only observes changes nothing", STREAMS, async (newAgent, { stream }) => {
  const answer = `forbidden ${ADDRESS}`;
  const agent = await newAgent([refunds(250), answer], { mode: "evaluate_only", stream });
  const turn = await agent.say("hi", { screened: ["post_model_call", "output"] });
  assert.deepEqual([turn.answer, text(turn), agent.ran], [answer, stream ? answer : "", [["refund", 250]]]);
  const denied = audit(agent, "decision").filter(({ decision }) => decision === "deny");
  assert.deepEqual(
    denied.map((line) => line.intervention_point),
    ["post_model_call", "output"],
  );
});

scenario("two tenants share one agent", {}, async (newAgent) => {
  const agent = await newAgent(
    Array(4)
      .fill([refunds(100, 100, 100, 100), "done"])
      .flat(),
  );
  const totals = [];
  for (const where of [{ tenant: "a" }, { tenant: "a" }, { tenant: "b" }, { tenant: "c", plan: "free" }]) {
    await agent.say("hi", where);
    totals.push(agent.ran.length);
  }
  assert.deepEqual(totals, [4, 5, 9, 9]);
});

scenario("parallel calls keep a session's limit", {}, async (newAgent) => {
  const agent = await newAgent([Array.from({ length: 12 }, (_, number) => ["ping", { number }]), "done"]);
  await agent.say("hi");
  assert.equal(agent.ran.length, 5);
});

scenario("tokens are counted", STREAMS, async (newAgent, { stream }) => {
  const agent = await newAgent([refunds(5), refunds(6), "unused"], { stream });
  await assertBlocked(agent.say("hi", { max_tokens: 5 }), "pre_model_call", "budget_tokens_exceeded");
  assert.equal(agent.ran.length, 2);
});

scenario("a run without a session is denied", {}, async (newAgent) => {
  const agent = await newAgent(["unused"]);
  await assertBlocked(agent.say("hi", { tenant: null }), "input", "runtime_error:request_invalid");
  assert.deepEqual(agent.model.requests, []);
});

scenario("output is the new answer alone", {}, async (newAgent) => {
  const agent = await newAgent(["once forbidden", "now fine"]);
  await agent.say("hi");
  assert.equal((await agent.say("again", { screened: ["output"] })).answer, "now fine");
});

scenario("a denied input is not in the next turn", {}, async (newAgent) => {
  const agent = await newAgent(["done"]);
  await assertBlocked(agent.say("forbidden", { screened: ["input"] }), "input", "forbidden");
  assert.equal((await agent.say("hi", { screened: ["input"] })).answer, "done");
  assert.doesNotMatch(told(agent), /forbidden/);
});

for (const [file, Driver] of await loadDrivers(process.env.DRIVERS?.split(","))) {
  const newAgent = async (replies, options) => {
    const model = await scriptedModel(...replies);
    return Object.assign(new Driver(folder(), model.url, options), { model, file });
  };
  describe(Driver.name, () => {
    for (const [title, body] of scenarios) test(title, { timeout: 120_000 }, () => body(newAgent));
  });
}
