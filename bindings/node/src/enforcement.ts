// Obeys a verdict: proceeds, blocks, or asks for approval.
import { AgentControlBlockedError, AgentControlSuspendedError } from "./errors.js";
import { type Host, orBlock } from "./host.js";
import type { RunOptions } from "./options.js";
import { digestOf, judgedInput, readResult, type WireResult } from "./results.js";
import {
  ApprovalOutcome,
  type InterventionPoint,
  type InterventionPointResult,
  type JsonValue,
  type SuspensionRecord,
} from "./types.js";
import { attempt } from "./waiting.js";

type WireRefusal = WireResult & { policy_input?: JsonValue };
interface Block {
  action: "block";
  result?: WireRefusal;
}
type Beginning = Block | { action: "ask"; resolver?: string; timeout_ms?: number };
type Ending = Block | { action: "proceed" } | { action: "suspend"; record: SuspensionRecord };

const OUTCOMES: readonly unknown[] = Object.values(ApprovalOutcome);

export function blockedBy(
  point: InterventionPoint,
  wire: WireRefusal,
  options?: ErrorOptions,
): AgentControlBlockedError {
  return new AgentControlBlockedError(point, { ...readResult(wire), policyInput: wire.policy_input }, options);
}

/** A resolver's answer as the ABI spells it. Anything that is not one is a failure. */
export function writeResolution(resolution: unknown): { outcome: unknown; action_identity?: string } {
  const { outcome, actionIdentity } = (resolution ?? {}) as Record<string, unknown>;
  if (!OUTCOMES.includes(outcome)) return { outcome: "failed" };
  return { outcome, action_identity: typeof actionIdentity === "string" ? actionIdentity : undefined };
}

/** Returns only if the action may go ahead. `changed` says whether its live value is no longer what was judged. */
export async function enforce(
  host: Host,
  point: InterventionPoint,
  result: InterventionPointResult,
  options: Pick<RunOptions, "approvalResolver" | "signal">,
  changed: () => boolean = () => false,
): Promise<void> {
  const { decision, reason, message } = result.verdict;
  if (decision === "allow" || decision === "warn" || decision === "transform") return;
  if (decision !== "escalate") throw new AgentControlBlockedError(point, result);

  const blocked = ({ result: wire }: Block, cause?: ErrorOptions) =>
    wire ? blockedBy(point, wire, cause) : new AgentControlBlockedError(point, result);
  const identity = result.actionIdentity;
  const description = await host.describe(point, options.signal);
  const approval = description?.approval ?? null;
  const named = host.options.approvalResolvers ?? {};
  const given = options.approvalResolver ?? host.options.approvalResolver;
  const operate = (operation: string, members: Record<string, unknown>) =>
    host.operateOrBlock(point, operation, members, options.signal);
  const beginning = (await operate("approval_begin", {
    approval,
    has_resolver: Boolean(given),
    registered: Object.keys(named),
  })) as Beginning;
  if (beginning.action === "block") throw blocked(beginning);

  const resolver = beginning.resolver === undefined ? given : named[beginning.resolver];
  const answer = await attempt(() => resolver?.(point, result), beginning.timeout_ms, options.signal);
  const ending = (await operate("approval_check", {
    approval,
    action_identity: identity,
    judged: orBlock(point, () => judgedInput(result)),
    resolution: answer.status === "done" ? writeResolution(answer.value) : { outcome: answer.status },
    changed: changed(),
    allow_on_timeout: host.options.allowOnApprovalTimeout,
    policy_digest: digestOf(result) ?? description?.policy_digest,
    verdict: { decision, reason, message },
  })) as Ending;
  if (ending.action === "proceed") return;
  if (ending.action === "block")
    throw blocked(ending, answer.status === "failed" ? { cause: answer.error } : undefined);
  const handle = answer.status === "done" ? answer.value?.handle : undefined;
  throw new AgentControlSuspendedError(point, result, handle, ending.record);
}
