// The one loop over the machine's answers. Every rule of enforcement is in the Go package `enforce`;
// here is only what needs JavaScript: converting values, editing them, waiting, cancelling and throwing.
import { stillEquals, toJson } from "./convert.js";
import { applyEdits } from "./edits.js";
import { AgentControlBlockedError, AgentControlSuspendedError, pausesFramework } from "./errors.js";
import { FLOWS } from "./generated.js";
import { BodyTooLargeError } from "./http-client.js";
import { encode, encodeMembers, JsonText, stringify } from "./json.js";
import { type Connection, type Evaluator, Machine } from "./machine.js";
import { errorIn, unusableAnswer } from "./native.js";
import { checkMode, membersOf, type RunOptions } from "./options.js";
import { type Answer, type Ask, type FlowEvent, type Members, type Proceed, readFlowAnswer } from "./protocol.js";
import { resultEvent, type StreamBody, valueEvent, writeOtherArguments, writeResolution } from "./protocol.js";
import { refusal, refusalFor } from "./results.js";
import type { ApprovalResolution, Awaitable } from "./types.js";
import type { EnforcementMode, InterventionPoint, InterventionPointResult, JsonValue, Snapshot } from "./types.js";
import { attempt, letTimersRun, type Outcome } from "./waiting.js";

export type FlowKind = keyof typeof FLOWS;

/** One guarded action. */
export interface Action {
  /** A point's name stands for that point alone. A flow that resumes has no kind. */
  kind?: FlowKind | InterventionPoint;
  /** Where a flow that resumes is blocked if the machine gives no answer. */
  suspendedAt?: InterventionPoint;
  /** More members for the request's `flow`. */
  settings?: Members;
  tool?: { name: string; id?: string };
  otherArguments?: readonly unknown[];
  /** Set if the host carries the labels itself. */
  ignoresLabels?: boolean;
  /** Does the work and gives the next event, or nothing to drop the flow. */
  act?: (passed: Passed) => Promise<FlowEvent | undefined>;
  /** Gives a framework's answer to an escalation, as a resolver would. What it throws ends the flow. */
  pause?: (escalation: InterventionPointResult) => Awaitable<ApprovalResolution | undefined>;
}

/** A value that a point let go on. */
export interface Passed {
  point: InterventionPoint;
  value: unknown;
  result: InterventionPointResult;
  answer: Proceed;
}

/** Takes an action through its points, and returns each of them in order. It throws if one stops the flow. */
export function runFlow(
  control: Evaluator,
  action: Action,
  first: FlowEvent,
  options: RunOptions = {},
): Promise<[Passed, ...Passed[]]> {
  return new Flow(Machine.of(control), action, options).run(first) as Promise<[Passed, ...Passed[]]>;
}

/** The result of a point that a record approved, which is not judged again, or of a part of a stream. */
const APPROVED: InterventionPointResult = { verdict: { decision: "allow" } };
const SMALL_BYTES = 64 << 10;

export class Flow {
  /** What ends a stream that was stopped. */
  lastEvent: StreamBody | undefined;
  readonly #machine: Machine;
  readonly #action: Action;
  #options: RunOptions;
  readonly #mode: EnforcementMode;
  readonly #snapshot: Snapshot | undefined;
  readonly #stops: readonly { point: InterventionPoint; work: Proceed["next_work"] }[];
  #connection: Connection | undefined;
  #state: JsonText | undefined;
  /** The state that awaits the host's next value. A framework can bring a second one to the last point. */
  #awaiting: JsonText | undefined;
  #point: InterventionPoint;
  /** The host's object at the current point, and its JSON as the machine has it. */
  #held: { value: unknown; sent?: JsonValue } = { value: null };
  /** The other arguments as the machine has them, until the action starts and may change them. */
  #othersSent: JsonValue | undefined;
  /** What lies behind the next block, such as a resolver's error. */
  #cause: ErrorOptions | undefined;
  /** Why the machine is out of reach. Only an evaluate_only flow outlives that. */
  #lost: ErrorOptions | undefined;
  /** Set while a session or an audit waits to hear how the action ended. */
  #wantsFailure = false;

  constructor(machine: Machine, action: Action, options: RunOptions) {
    this.#machine = machine;
    this.#action = action;
    this.#options = options;
    this.#mode = checkMode(options.mode);
    this.#snapshot = membersOf(options.snapshot);
    this.#stops = (FLOWS as Partial<Record<string, (typeof FLOWS)[FlowKind]>>)[action.kind ?? ""] ?? [];
    this.#point = this.#stops[0]?.point ?? action.suspendedAt ?? (action.kind as InterventionPoint);
  }

  get signal(): AbortSignal | undefined {
    return this.#options.signal;
  }

  /** Lets the flow's last step be taken after a cancellation. */
  ignoreSignal(): void {
    this.#options = { ...this.#options, signal: undefined };
    this.#connection = undefined;
  }

  get point(): InterventionPoint {
    return this.#point;
  }

  get enforces(): boolean {
    return this.#mode === "enforce";
  }

  get #labelTracker() {
    if (this.#action.ignoresLabels) return undefined;
    return this.#options.labelTracker ?? this.#machine.options.labelTracker;
  }

  get #resolver() {
    return this.#options.approvalResolver ?? this.#machine.options.approvalResolver;
  }

  /** Goes on until the flow ends, or its action gives no event. It can be called again with a later one. */
  async run(first: FlowEvent): Promise<Passed[]> {
    const { signal } = this.#options;
    const behind: Passed[] = [];
    this.#state = this.#awaiting;
    for (let event: FlowEvent | undefined = first; event !== undefined;) {
      const started = performance.now();
      const passed = await this.#pass(event);
      // No timer fires during a synchronous decision, so a deadline may have passed unseen.
      if (signal && performance.now() - started >= 1) await letTimersRun();
      // Nothing may be awaited between these checks and the action.
      signal?.throwIfAborted();
      if (!passed.answer.skipped) this.#requireUnchanged();
      const { labels, next_point: nextPoint, next_work: nextWork } = passed.answer;
      if (labels) this.#labelTracker?.record({ verdict: { ...passed.result.verdict, result_labels: labels } });
      behind.push(passed);
      if (nextPoint !== undefined || passed.answer.action === "release") this.#awaiting = this.#state;
      if (nextPoint === undefined) break;
      this.#point = nextPoint;
      this.#othersSent = undefined;
      this.#wantsFailure = nextWork === "act" && passed.answer.wants_failure === true;
      // In Node, a turn's request is its input and its output is the response.
      event = nextWork === "act" ? await this.#act(passed) : valueEvent(passed.value);
    }
    return behind;
  }

  async #act(passed: Passed): Promise<FlowEvent | undefined> {
    try {
      return await this.#action.act?.(passed);
    } catch (error) {
      await this.giveUp();
      throw error;
    }
  }

  /**
   * Reports that the action failed or was given up, also after a cancellation. It never throws, so that the action's
   * own error is the one to surface.
   */
  async giveUp(): Promise<void> {
    if (!this.#wantsFailure) return;
    this.#wantsFailure = false;
    try {
      await this.#exchange(await this.#machine.connect(undefined), { type: "failed", write: () => ({}) });
    } catch {
      // There is nobody to tell.
    }
  }

  /** Does what the machine says until it lets the value go on. */
  async #pass(first: FlowEvent): Promise<Passed> {
    let result = first.type === "resume" ? APPROVED : undefined;
    let handle: unknown;
    const isStep = first.type === "chunks" || first.type === "text";
    this.#held = { value: null };
    this.#cause = undefined;
    for (let event = first; ;) {
      const answer = await this.#step(event);
      const point = answer.intervention_point;
      // A step of a stream can pass `output`, and the flow then returns to the stream.
      this.#point = answer.action === "release" && first.type === "chunks" ? "post_model_call" : point;
      this.#wantsFailure &&= isStep && (answer.action === "release" || answer.action === "evaluate");
      if (answer.action === "evaluate") {
        const { control } = this.#machine;
        event = resultEvent(
          await control.evaluateInterventionPoint(point, answer.snapshot, answer.mode, this.#options),
        );
        continue;
      }
      result = answer.result ?? event.result ?? result;
      if (answer.action === "release") result = APPROVED;
      if (result === undefined) throw new AgentControlBlockedError(point, refusalFor(unusableAnswer("flow")));
      switch (answer.action) {
        case "proceed":
        case "release":
          return { point, result, answer, value: "value" in answer ? answer.value : this.#held.value };
        case "edit":
          // The machine takes the edited value as it comes, so any other change would go unjudged.
          this.#requireUnchanged();
          event = { type: "edited", write: () => this.#hold(applyEdits(this.#held.value, answer.edits), first) };
          break;
        case "ask":
          [event, handle] = await this.#ask(point, answer, result);
          break;
        case "suspend":
          this.lastEvent = answer.stream;
          throw new AgentControlSuspendedError(point, result, handle, answer.record);
        default:
          this.lastEvent = answer.stream;
          throw new AgentControlBlockedError(point, result, this.#cause);
      }
    }
  }

  async #ask(point: InterventionPoint, ask: Ask, result: InterventionPointResult): Promise<[FlowEvent, unknown]> {
    const shown = toJson(result.policyInput);
    const outcome = await this.#answerTo(point, ask, result);
    if (outcome.status === "failed") this.#cause = { cause: outcome.error };
    const resolution = outcome.status === "failed" ? undefined : outcome.value;
    const write = () => ({
      // A refusal stands even when it comes late, since a timeout can allow.
      resolution:
        outcome.status === "done" || resolution?.outcome === "deny"
          ? writeResolution(resolution)
          : { outcome: outcome.status },
      changed: this.#hasChanged() || !stillEquals(result.policyInput, shown),
    });
    return [{ type: "resolution", write }, outcome.status === "done" ? resolution?.handle : undefined];
  }

  async #answerTo(
    point: InterventionPoint,
    ask: Ask,
    result: InterventionPointResult,
  ): Promise<Outcome<ApprovalResolution | undefined>> {
    if (ask.pause) return { status: "done", value: await this.#action.pause?.(result) };
    const resolver =
      ask.resolver === undefined ? this.#resolver : this.#machine.options.approvalResolvers?.[ask.resolver];
    const outcome = await attempt(() => resolver?.(point, result), ask.timeout_ms, this.#options.signal);
    if (outcome.status === "failed" && pausesFramework(outcome.error)) throw outcome.error;
    return outcome;
  }

  /** Sends one event. A machine that gives no answer blocks, unless nothing is enforced. */
  async #step(event: FlowEvent): Promise<Answer> {
    const { signal } = this.#options;
    signal?.throwIfAborted();
    if ("value" in event) this.#held = { value: event.value };
    try {
      if (this.#lost) throw this.#lost.cause;
      // The first value is sent as it was when the flow was called, unless the client has to be asked first.
      const connection = this.#connection ?? this.#machine.connect(signal);
      this.#connection = "send" in connection ? connection : await connection;
      const answer = await this.#exchange(this.#connection, event);
      this.#state = answer.state;
      if (answer.events) this.#machine.emit(answer.events);
      return answer;
    } catch (cause) {
      signal?.throwIfAborted();
      this.#lost = { cause };
      return this.#answerAlone(refusalFor(cause));
    }
  }

  /** A value that cannot be written, or that the other side cannot read, goes again as a failure. */
  async #exchange(connection: Connection, event: FlowEvent): Promise<Answer> {
    const common = { event: event.type, state: this.#state, flow: this.#flowMember() };
    const isStream = event.type === "stream" || event.type === "chunks";
    let request: string | undefined;
    let text: string | undefined;
    try {
      request = encodeMembers(connection.members, common, this.#write(event), this.#context(event));
      text = await connection.send(request, isStream && request.length > SMALL_BYTES);
      const error = errorIn(text);
      if (error) throw error;
    } catch (cause) {
      const isUnreachable = request !== undefined && text === undefined && !(cause instanceof BodyTooLargeError);
      if (isUnreachable || (event.type !== "value" && event.type !== "text" && !isStream)) throw cause;
      this.#cause = { cause };
      const { verdict, diagnostics = [] } = refusalFor(cause);
      const failure = { reason: verdict.reason, detail: diagnostics.map(({ message }) => message).join("; ") };
      request = encodeMembers(connection.members, common, { failure });
      text = await connection.send(request, false);
    }
    return readFlowAnswer(text, request);
  }

  /** The `flow` of the first request. */
  #flowMember(): Members | undefined {
    if (this.#state) return undefined;
    const { unboundPoints, approvalResolvers, allowOnApprovalTimeout } = this.#machine.options;
    return {
      kind: this.#action.kind,
      mode: this.#mode,
      skip_unbound: unboundPoints && unboundPoints === "skip",
      has_resolver: this.#resolver && true,
      resolvers: approvalResolvers && Object.keys(approvalResolvers),
      allow_on_approval_timeout: allowOnApprovalTimeout,
      session: this.#machine.session,
      pause: this.#action.pause && true,
      ...this.#action.settings,
    };
  }

  #write(event: FlowEvent): Members {
    const members = event.write?.() ?? this.#hold(event.value, event);
    members.labels = this.#labelTracker?.labels;
    return members;
  }

  /** What the policy sees beside the values. Only the first request has it, and the one that ends a session. */
  #context(event: FlowEvent): Members {
    if (this.#state && !(event.type === "value" && this.#point === "agent_shutdown")) return {};
    const limit = this.#connection?.maxSnapshotBytes;
    this.#othersSent = writeOtherArguments(this.#action.otherArguments ?? [], limit);
    const members = this.#state ? membersOf(this.#options.snapshot) : this.#snapshot;
    const snapshot = members && new JsonText(encode(members, limit));
    return { snapshot, tool: this.#action.tool, other_arguments: this.#othersSent };
  }

  #hold(value: unknown, { beside }: FlowEvent): Members {
    const sent = toJson(value, this.#connection?.maxSnapshotBytes);
    this.#held = { value, sent };
    return { value: new JsonText(stringify(sent)), ...beside?.(sent) };
  }

  #hasChanged(): boolean {
    const { value, sent } = this.#held;
    const others = this.#othersSent;
    if (others && !stillEquals(writeOtherArguments(this.#action.otherArguments ?? []), others)) return true;
    return sent !== undefined && !stillEquals(value, sent);
  }

  #requireUnchanged(): void {
    if (this.#mode !== "enforce" || !this.#hasChanged()) return;
    const result = refusal("approval_action_mismatch", "the value changed after it was judged");
    throw new AgentControlBlockedError(this.#point, result);
  }

  /** Stands in for a machine that is out of reach. */
  #answerAlone(result: InterventionPointResult): Answer {
    const point = this.#point;
    this.#machine.report(point, this.#mode, result, 0);
    if (this.#mode === "enforce") throw new AgentControlBlockedError(point, result, this.#lost);
    const next = this.#stops[this.#stops.findIndex((stop) => stop.point === point) + 1];
    return { action: "proceed", intervention_point: point, result, next_point: next?.point, next_work: next?.work };
  }
}
