// As much of the AI SDK's types as its adapter reads. The package is ES modules only, and this one cannot import it.
import type { Awaitable } from "../types.js";

export interface Message {
  role: string;
  content: unknown;
}

/** A part of a response or of its stream. */
export interface Part {
  type: string;
  id?: string;
  text?: string;
  delta?: string;
  error?: unknown;
  providerExecuted?: boolean;
  providerMetadata?: unknown;
  citations?: unknown;
}

export interface Ending {
  finishReason?: { unified: string };
  usage?: { inputTokens: { total?: number }; outputTokens: { total?: number } };
  providerMetadata?: unknown;
}

export interface ModelParams {
  prompt: Message[];
  tools?: { name: string }[];
  responseFormat?: { type: string };
}

export interface ModelResult extends Ending {
  content: Part[];
  structuredOutputText?: string;
  response?: object;
}

export interface Model {
  specificationVersion: string;
  modelId: string;
  doGenerate(params: ModelParams): PromiseLike<ModelResult>;
  doStream(params: ModelParams): PromiseLike<{ stream: ReadableStream<Part> }>;
}

export interface ToolOptions {
  toolCallId: string;
  messages?: unknown;
  toolContext?: unknown;
}

export interface Tool {
  inputSchema?: unknown;
  execute?: (input: unknown, options: ToolOptions) => unknown;
  needsApproval?: boolean | ((input: unknown, options: object) => Awaitable<boolean>);
}

export type ApprovalStatus = string | { type: string; reason?: string } | undefined;
export type ToolApproval =
  | ((given: { toolCall: { toolName: string; toolCallId: string; input: unknown } }) => Awaitable<ApprovalStatus>)
  | Record<string, ApprovalStatus | ((input: unknown, options: ToolOptions) => Awaitable<ApprovalStatus>)>;

export interface Step {
  model: Model;
  messages: Message[];
  initialMessages: Message[];
  experimental_steeringMessages?: Message[];
}

/** The argument of `generateText` and `streamText`, an agent's settings, or one call of an agent. */
export interface Settings {
  prompt?: string | Message[];
  messages?: Message[];
  tools?: Record<string, Tool | undefined>;
  toolApproval?: ToolApproval;
  runtimeContext?: unknown;
  abortSignal?: AbortSignal;
  prepareStep?: (step: Step) => Awaitable<{ model?: Model | string; messages?: Message[] } | undefined>;
  prepareCall?: (settings: Settings) => Awaitable<Settings | undefined>;
  experimental_transform?: unknown;
}

export interface Agent {
  generate(call: Settings): Promise<unknown>;
  stream(call: Settings): Promise<unknown>;
}

export interface Provider {
  languageModel(id: string): Model;
}

export interface Sdk {
  generateText(settings: Settings): Promise<unknown>;
  streamText(settings: Settings): unknown;
  ToolLoopAgent: new (settings: Settings) => Agent;
  wrapLanguageModel(given: { model: Partial<Model>; middleware: object }): Model;
  asSchema(schema: unknown): { validate?: unknown; jsonSchema: unknown };
  gateway: Provider;
}
