// The wrappers, which the root has too, and the kit that adapters are built from.
export * from "./wrappers.js";

export { Adapter, Run } from "./kit/run.js";
export type { AgentAdapterOptions, SessionChoice } from "./kit/guard.js";
export { ModelCall, type ResponseShape } from "./kit/model-call.js";
export { TEXT } from "./kit/text.js";
export { type Approval, coerceArguments, type Question, ToolCall, ToolPaused } from "./kit/tool-call.js";
