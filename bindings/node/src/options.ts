import { hasToJson, isPlainObject, toJson } from "./convert.js";
import { LIMITS } from "./generated.js";
import type { LabelTracker } from "./labels.js";
import type { TelemetrySink } from "./sinks.js";
import type {
  AnnotatorDispatcher,
  ApprovalResolver,
  EnforcementMode,
  JsonObject,
  PerfTelemetry,
  PolicyDispatcher,
  Snapshot,
} from "./types.js";

/** The host options of docs/reference/options.md, and the host's dispatchers. */
export interface RuntimeOptions extends Partial<Record<(typeof LIMITS)[number], number>> {
  annotatorDispatcher?: AnnotatorDispatcher;
  policyDispatcher?: PolicyDispatcher;
  perfTelemetry?: PerfTelemetry;
  /** Narrows `policyDispatcher` to these policy types. */
  dispatchTypes?: readonly string[];
  /** Whether a point's annotators run together. By default the bundled ones do, and `annotatorDispatcher` does not. */
  concurrentAnnotators?: boolean;
  strictBuiltinErrors?: boolean;
  /** Slower, with the same verdicts. It rules out a fault in the fast paths of Rego. */
  disableFastPaths?: boolean;
  allowBuiltins?: readonly string[];
  /** Rego sources by name, which join every Rego policy. */
  modules?: Readonly<Record<string, string>>;
  data?: JsonObject;
  /** Refuses every Rego bundle that is not signed with `key`, which is PEM text or an HS algorithm's secret. */
  bundleVerification?: { key: string; algorithm?: string; scope?: string };
  /** `"memory"`, a directory, or a `redis://` or `rediss://` URL. */
  sessionStore?: string | URL;
  /** A file, `"stderr"`, or a function that gets each line. */
  auditLog?: string | URL | ((line: JsonObject) => unknown);
  /** A file for the audit's lines with whole snapshots, which `acs replay` reads. */
  record?: string | URL;
  /** Blocks an action whose line cannot be written. */
  auditRequired?: boolean;
  auditAttributes?: Readonly<Record<string, string>>;
}

export interface SessionOptions {
  /** Keeps equal ids of different customers apart. */
  tenant?: string;
  /** The labels that the conversation starts with. */
  labels?: readonly string[];
  /** These go into each line of the audit log. */
  attributes?: Readonly<Record<string, string>>;
}

/** What a host adds to a session that no flow can see. */
export interface SessionNote {
  /** What a person wrote. It vouches for the values in it. */
  userText?: string;
  /** Amounts to add to the counters of the same name, such as a cost. */
  counters?: Readonly<Record<string, number>>;
  labels?: readonly string[];
}

/** When a stream's text leaves. Sizes are in code points. */
export interface ReleaseOptions {
  /** The default is `"whole"`. Text that has left an incremental stream cannot be recalled. */
  streamRelease?: "whole" | "incremental";
  /** How much of each text is kept back. The default is 64. */
  streamHoldback?: number;
  /** How much must arrive between two steps that call an annotator. The default is 200. */
  streamAnnotatorStep?: number;
}

export interface ControlOptions extends ReleaseOptions {
  approvalResolver?: ApprovalResolver;
  /** The resolvers that the manifest's `approval.default_resolver` can name. */
  approvalResolvers?: Readonly<Record<string, ApprovalResolver>>;
  /** Lets the manifest's `on_timeout: allow` take effect. */
  allowOnApprovalTimeout?: boolean;
  /** What a flow does about a point that the manifest does not bind. The default is to block. */
  unboundPoints?: "block" | "skip";
  /** For flows that are given none of their own. */
  labelTracker?: LabelTracker;
  telemetrySink?: TelemetrySink | readonly TelemetrySink[];
}

export type AgentControlOptions = RuntimeOptions & ControlOptions;

export interface RunOptions {
  /** More members for each snapshot of the flow. */
  snapshot?: Snapshot;
  mode?: EnforcementMode;
  approvalResolver?: ApprovalResolver;
  labelTracker?: LabelTracker;
  /** Stops the wait for an annotator, a dispatcher, a server or an approval. */
  signal?: AbortSignal;
}

export interface ToolRunOptions extends RunOptions {
  toolCallId?: string;
}

export const LIBRARY_OPTIONS = [
  ...LIMITS,
  ...(["perfTelemetry", "dispatchTypes", "concurrentAnnotators", "strictBuiltinErrors", "disableFastPaths"] as const),
  ...(["allowBuiltins", "modules", "data", "bundleVerification"] as const),
  ...(["sessionStore", "auditLog", "record", "auditRequired", "auditAttributes"] as const),
];
export const RUNTIME_OPTIONS = [...LIBRARY_OPTIONS, "annotatorDispatcher", "policyDispatcher"] as const;
export const CONTROL_OPTIONS = [
  "approvalResolver",
  "approvalResolvers",
  "allowOnApprovalTimeout",
  "unboundPoints",
  "labelTracker",
  "telemetrySink",
  "streamRelease",
  "streamHoldback",
  "streamAnnotatorStep",
] as const;

/** Returns the members of a flow's `stream`. It throws on a mistake, so that a constructor can refuse one. */
export function releaseMembers(defaults: ReleaseOptions, given: ReleaseOptions = {}) {
  const release = given.streamRelease ?? defaults.streamRelease;
  const holdback = given.streamHoldback ?? defaults.streamHoldback;
  const step = given.streamAnnotatorStep ?? defaults.streamAnnotatorStep;
  if (![undefined, "whole", "incremental"].includes(release)) {
    throw new TypeError('streamRelease must be "whole" or "incremental"');
  }
  if (![holdback ?? 0, step ?? 0].every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new TypeError("streamHoldback and streamAnnotatorStep must be numbers of code points");
  }
  return { release, holdback, annotator_step: step };
}

/** A misspelt limit would otherwise leave the default in force without a word. */
export function refuseUnknown(options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new TypeError(`unknown option ${JSON.stringify(unknown)}; the options are ${known.join(", ")}`);
  }
}

export function pick<T extends object, K extends keyof T>(options: T, names: readonly K[]): Pick<T, K> {
  return Object.fromEntries(names.map((name) => [name, options[name]])) as Pick<T, K>;
}

/** Reads trailing arguments given as one options object, or by position under `names`. */
export function readArguments(given: readonly unknown[], names: readonly string[], known: readonly string[]): object {
  const [first, ...rest] = given;
  if (!isPlainObject(first) || "dispatch" in first) {
    return Object.fromEntries(names.map((name, index) => [name, given[index] ?? undefined]));
  }
  if (rest.some((argument) => argument !== undefined)) {
    throw new TypeError("nothing may follow an options object; an annotator dispatcher needs a dispatch method");
  }
  refuseUnknown(first, known);
  return first;
}

/** An adapter's snapshot can be a function of the run's context. */
export type MergedOptions = Omit<RunOptions, "snapshot"> & { snapshot?: unknown };

/** Per-call options over defaults. Snapshots merge by member. */
export function mergeOptions<T extends MergedOptions>(defaults: T, given: Partial<T> | undefined): T {
  if (!given) return defaults;
  const present = Object.entries<unknown>(given).filter(([, value]) => value !== undefined && value !== null);
  const merge = (context?: unknown) => ({
    ...snapshotFor(defaults.snapshot, context),
    ...snapshotFor(given.snapshot, context),
  });
  const snapshot = typeof defaults.snapshot === "function" || typeof given.snapshot === "function" ? merge : merge();
  return { ...defaults, ...Object.fromEntries(present), snapshot };
}

export function snapshotFor(option: unknown, context: unknown): Snapshot | undefined {
  return membersOf(typeof option === "function" ? (option as (context: unknown) => unknown)(context) : option);
}

/** The `snapshot` option, ready to spread. Spreading a Map or a class's getters would give the policy nothing. */
export function membersOf(snapshot: unknown): Snapshot | undefined {
  if (snapshot === undefined || snapshot === null) return undefined;
  const members = isPlainObject(snapshot) && !hasToJson(snapshot) ? snapshot : toJson(snapshot);
  if (!isPlainObject(members)) throw new TypeError("snapshot must be an object");
  return members;
}

/** As `mergeOptions`, for a wrapper: whoever calls it can turn enforcement on, and never off. */
export function mergeCallOptions<T extends MergedOptions>(defaults: T, given: Partial<T> | undefined): T {
  const merged = mergeOptions(defaults, given);
  return checkMode(merged.mode) === "enforce" ? merged : { ...merged, mode: defaults.mode };
}

export function checkMode(given: unknown): EnforcementMode {
  const mode = given ?? "enforce";
  if (mode === "enforce" || mode === "evaluate_only") return mode;
  throw new TypeError('mode must be "enforce" or "evaluate_only"');
}
