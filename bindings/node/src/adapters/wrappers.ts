// Everything that wraps a framework's objects. Nothing here may import a framework.
export { protectModel, createModelMiddleware, createUnsupportedFrameworkAdapter } from "../guards.js";
export { guardAgentMethod, guardModelCall, guardRun, guardTool, wrapModel } from "../guards.js";
export type { AdapterOptions, ModelMiddleware } from "../guards.js";
export { runModel, runModelTurn } from "../flows.js";
export { runModelEvents, runModelStream } from "../streams.js";

export { createAnthropicAdapter, runAnthropicMessage, wrapAnthropicClient, wrapAnthropicTool } from "./anthropic.js";
export type { FrameworkOptions } from "./guard.js";
export { createLangChainAdapter, guardLangChainRunnable, runLangChainRunnable } from "./langchain.js";
export { guardLangChainTool } from "./langchain-tools.js";
export { createMcpToolProviderAdapter, wrapMcpToolProvider } from "./mcp.js";
export { wrapOpenAIClient } from "./openai.js";
export { createOpenAIAgentsAdapter, guardOpenAIAgent, runOpenAIAgent } from "./openai-agents.js";
export { wrapOpenAIRunner, wrapOpenAITool } from "./openai-agents.js";
