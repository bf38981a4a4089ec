// Everything that wraps a framework's objects. Nothing here may import a framework.
export { protectModel, createModelMiddleware, createUnsupportedFrameworkAdapter } from "../guards.js";
export { guardAgentMethod, guardModelCall, guardRun, guardTool, wrapModel } from "../guards.js";
export type { AdapterOptions, ModelMiddleware } from "../guards.js";
export { runModel, runModelTurn } from "../flows.js";
export { runModelEvents, runModelStream } from "../streams.js";
