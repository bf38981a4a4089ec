export * from "./adapters/wrappers.js";
export * from "./integrations/opa-binary.js";
export * from "./types.js";
export { AgentControl, type UrlLimits } from "./control.js";
export {
  AgentControlBlockedError,
  AgentControlInterruptionError,
  AgentControlSuspendedError,
  StreamingUnsupportedError,
} from "./errors.js";
export type { GuardedSession } from "./flows.js";
export {
  DEFAULT_MAX_STREAM_BYTES,
  DEFAULT_MAX_STREAM_EVENTS,
  type StreamFormat,
  TelemetryEventType,
} from "./generated.js";
export { HttpRuntimeClient, type HttpRuntimeOptions } from "./http-client.js";
export { LabelTracker } from "./labels.js";
export { type Manifest, NativeRuntimeClient } from "./native-client.js";
export type {
  AgentControlOptions,
  ControlOptions,
  ReleaseOptions,
  RunOptions,
  RuntimeOptions,
  SessionNote,
  SessionOptions,
  ToolRunOptions,
} from "./options.js";
export {
  DEFAULT_OTEL_METER_NAME,
  type MeterProviderLike,
  OtelMetricsTelemetrySink,
  OtelTraceTelemetrySink,
  type TracerProviderLike,
} from "./otel.js";
export { actionIdentity } from "./results.js";
export { InMemoryTelemetrySink, JsonStdoutTelemetrySink, MultiSink, type TelemetrySink } from "./sinks.js";
export {
  assembleSseStream,
  type ModelEventsRunResult,
  type ModelStreamRunResult,
  type SseStream,
  type StreamingLimits,
  type StreamOptions,
  streamModel,
  streamModelEvents,
  synthesizeSseStream,
} from "./streams.js";
export {
  errorClassFor,
  safeReasonCode,
  TelemetryEvent,
  type TelemetryEventFields,
  type TelemetryEventInit,
} from "./telemetry.js";
export { type ArtifactValidationResult, validateArtifacts, type ValidationDiagnostic } from "./validation.js";
