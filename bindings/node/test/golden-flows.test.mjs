// Plays tests/golden/flows, whose README gives the members of a case.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import * as libacs from "libacs";
import { folder, never, ROOT, startServer } from "./support.mjs";

const { AgentControl, ApprovalResolution, HttpRuntimeClient, LabelTracker, NativeRuntimeClient } = libacs;
const CORPUS = join(ROOT, "tests", "golden", "flows");
const read = (file) => JSON.parse(readFileSync(join(CORPUS, file), "utf8"));
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function mergePatch(target, patch) {
  if (!isObject(patch)) return patch;
  const merged = isObject(target) ? { ...target } : {};
  for (const [name, member] of Object.entries(patch)) {
    if (member === null) delete merged[name];
    else merged[name] = mergePatch(merged[name], member);
  }
  return merged;
}

/** Each way gives a runtime client. One that can see what is judged passes it to `note`. */
const WAYS = {
  "the library": { open: (manifest, maxStreamBytes) => new NativeRuntimeClient(manifest, { maxStreamBytes }) },
  "the library with a dispatcher": {
    seesJudged: true,
    open(manifest, maxStreamBytes, note) {
      const evaluate = async ({ input, adapter_config: config }) => {
        note(input.intervention_point, input.snapshot);
        return config.verdict;
      };
      return new NativeRuntimeClient(manifest, { maxStreamBytes, policyDispatcher: { evaluate } });
    },
  },
  "a server": {
    async open(manifest, maxStreamBytes, _, t) {
      const path = join(folder({ "manifest.json": JSON.stringify(manifest) }), "manifest.json");
      const { server, url } = await startServer(
        path,
        maxStreamBytes ? [`--limit=max_stream_bytes=${maxStreamBytes}`] : [],
      );
      t.after(() => server.kill("SIGKILL"));
      return new HttpRuntimeClient(url);
    },
  },
  "a client of the host's own": {
    seesJudged: true,
    open(...given) {
      const inner = WAYS["the library with a dispatcher"].open(...given);
      return {
        evaluateInterventionPoint: async (request) => ({ ...(await inner.evaluateInterventionPoint(request)) }),
        describe: async () => inner.describe(),
      };
    },
  },
};

function withPartialInput(inner, gives) {
  return {
    async evaluateInterventionPoint(request) {
      const result = await inner.evaluateInterventionPoint(request);
      const { path } = result.policyInput.policy_target;
      return { ...result, policyInput: gives === "path" ? { policy_target: { path } } : undefined };
    },
  };
}

/** Every copy of it reads as `value`, whatever is done to the copy. */
function stubborn(value) {
  const get = (_, name, receiver) => (name === "toJSON" && receiver !== original ? () => value : undefined);
  const original = Object.assign(Object.create(new Proxy({}, { get })), value);
  return original;
}

function resolve(answer, identity) {
  if (answer === "other_identity") return ApprovalResolution.allow("sha256:other");
  if (answer === "no_identity") return ApprovalResolution.allow();
  return { outcome: answer === "change_value" ? "allow" : answer, actionIdentity: identity };
}

const ACTION_ERROR = new Error("the action failed");
const CANCELLED = new Error("cancelled");
const returned = async (flow) => ({ returns: (await flow).value });

const CALLS = {
  run: ({ control, value, act, options }) => returned(control.run(value, act, options)),
  model: ({ control, value, act, options }) => returned(libacs.runModel(control, value, act, options)),
  turn: ({ control, value, act, options }) => returned(libacs.runModelTurn(control, value, act, options)),
  async tool({ control, value, act, options, call }) {
    if (!call.other_arguments) return returned(control.runTool("send", value, act, options));
    return { returns: await libacs.guardTool(control, "send", act, options)(value, ...call.other_arguments) };
  },
  async lifecycle({ control, value, act, options }) {
    const body = (session) => Object.assign(session, { summary: act(session.agent) });
    return { returns: (await control.withSession(value, body, options)).summary };
  },
  stream: async ({ control, value, act, options }) => ({
    releases: String((await libacs.runModelStream(control, value, act, options)).bytes),
  }),
  shutdown: ({ control, value, options }) => control.agentShutdown(value, options).then(() => ({ passes: true })),
  resume({ control, act, options, call, stored }) {
    const record = mergePatch(JSON.parse(stored), call.edit_record ?? {});
    return returned(control.resume(record, resolve(call.resolution, record.action_identity), act, options));
  },
};

class Player {
  constructor(t, way, options = {}) {
    Object.assign(this, { t, way, options });
  }

  async load(patch) {
    const { options } = this;
    const note = (...judged) => this.seen.judged.push(judged);
    const client = await this.way.open(
      mergePatch(read("manifest.json"), patch),
      options.max_stream_bytes,
      note,
      this.t,
    );
    this.labelTracker = options.labels && new LabelTracker(options.labels);
    this.control = new AgentControl(options.own_runtime ? withPartialInput(client, options.own_runtime) : client, {
      unboundPoints: options.unbound_points,
      allowOnApprovalTimeout: options.allow_on_approval_timeout,
      labelTracker: this.labelTracker,
      approvalResolvers: options.register_as && { [options.register_as]: (...given) => this.approver(...given) },
      telemetrySink: { emit: () => this.cancel("decision") },
    });
  }

  play(call) {
    const value =
      { unreadable: Symbol(), stubborn: stubborn(call.value) }[call.value_is] ?? structuredClone(call.value);
    const aborter = new AbortController();
    this.cancel = (when) => call.cancel === when && aborter.abort(CANCELLED);
    this.approver = (point, result) => {
      this.seen.asked.push(point);
      this.cancel("approval");
      if (call.approver === "fail") throw new Error("the resolver failed");
      if (call.approver === "change_value") value.body = "other";
      return call.approver === "never" ? never() : resolve(call.approver, result.actionIdentity);
    };
    const act = (argument) => {
      this.seen.received.push(typeof argument === "symbol" ? argument : structuredClone(argument));
      if (call.action === "fail") throw ACTION_ERROR;
      if (call.action === "clear_argument") for (const name of Object.keys(argument)) delete argument[name];
      return structuredClone(call.returns);
    };
    const options = {
      snapshot: call.snapshot,
      mode: call.mode,
      toolCallId: call.tool_call_id,
      signal: aborter.signal,
      approvalResolver: call.approver && !this.options.register_as ? this.approver : undefined,
    };
    this.cancel("before");
    return CALLS[call.call]({ control: this.control, value, act, options, call, stored: this.stored });
  }

  outcomeOf(error) {
    if (error === ACTION_ERROR) return { failed: true };
    if (error === CANCELLED) return { cancelled: true };
    if (error instanceof libacs.AgentControlBlockedError) {
      return { blocked: error.interventionPoint, reason: error.result.verdict.reason ?? null };
    }
    if (!(error instanceof libacs.AgentControlSuspendedError)) throw error;
    this.stored = JSON.stringify(error.record);
    return { suspended: error.interventionPoint };
  }

  async check(call) {
    if (call.manifest) await this.load(call.manifest);
    this.seen = { judged: [], asked: [], received: [] };
    const outcome = await this.play(call).catch((error) => this.outcomeOf(error));
    const observed = { ...this.seen, outcome, labels: this.labelTracker?.labels };
    const expected = { asked: [], ...call.expect };
    delete expected.edits;
    if (!this.way.seesJudged) delete expected.judged;
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, observed[name]])), expected);
  }
}

const files = readdirSync(CORPUS).filter((name) => name.endsWith(".json") && name !== "manifest.json");
assert.ok(files.includes("decisions.json"));
for (const [name, way] of Object.entries(WAYS)) {
  describe(`on ${name}`, { concurrency: 4 }, () => {
    for (const file of files) {
      for (const golden of read(file)) {
        test(`${file}: ${golden.name}`, async (t) => {
          const player = new Player(t, way, golden.options);
          await player.load(golden.manifest);
          for (const call of golden.script) await player.check(call);
        });
      }
    }
  });
}
