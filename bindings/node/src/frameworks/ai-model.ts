// The middleware through which each step's request and response pass.
import { types } from "node:util";
import { type ModelCall, rebuilding, type ResponseShape } from "../adapters/kit/model-call.js";
import type { Run } from "../adapters/kit/run.js";
import { isPlainObject, stillEquals, toJson } from "../convert.js";
import { guardedStream } from "./ai-stream.js";
import type { Ending, Model, ModelParams, ModelResult, Part, Provider, Sdk } from "./ai-types.js";

const SHAPE: ResponseShape<{ content: Part[] }> = {
  texts: ({ content }) => content.flatMap(({ type }, index) => (type === "text" ? [["content", index, "text"]] : [])),
  callsTools: ({ content }) => content.some((part) => part.type === "tool-call" && !part.providerExecuted),
};

interface Request {
  model: Model;
  params: ModelParams;
}

export function guardedModel(sdk: Sdk, run: Run, given: Model | string): Model {
  const provider = (Reflect.get(globalThis, "AI_SDK_DEFAULT_PROVIDER") as Provider | undefined) ?? sdk.gateway;
  const middleware = {
    specificationVersion: "v4",
    wrapGenerate: (request: Request) => generate(run, request),
    async wrapStream(request: Request) {
      const [call, params] = await open(run, request, true);
      const result = await call.acting(() => request.model.doStream(params));
      return { ...result, stream: guardedStream(result.stream, call, (...whole) => judgeContent(call, ...whole)) };
    },
  };
  return sdk.wrapLanguageModel({
    model: typeof given === "string" ? provider.languageModel(given) : given,
    middleware,
  });
}

async function open(run: Run, { model, params }: Request, streamed: boolean): Promise<[ModelCall, ModelParams]> {
  const call = run.modelCall(SHAPE, { streamed, structured: params.responseFormat?.type === "json" });
  const shown = run.guards.model.length > 0 ? withBase64(params.prompt) : params.prompt;
  const tools = (params.tools ?? []).map(({ name }) => ({ name }));
  const { messages } = await call.judgeRequest({ messages: shown }, { model: model.modelId, tools });
  return [call, messages === shown ? params : { ...params, prompt: messages }];
}

async function generate(run: Run, request: Request): Promise<ModelResult> {
  const [call, params] = await open(run, request, false);
  const result = await call.acting(() => request.model.doGenerate(params));
  const content = await judgeContent(call, result.content, result);
  // The SDK parses this in place of the text, so it may only repeat what was judged.
  const { structuredOutputText: answer = "" } = result;
  const isRepeat = content
    .map((part) => (part.type === "text" ? part.text : ""))
    .join("")
    .includes(answer);
  const judged = isRepeat ? result : { ...result, structuredOutputText: undefined };
  if (!call.changed) return judged;
  // The provider's own body and log probabilities spell the original.
  return { ...judged, content, providerMetadata: undefined, response: { ...result.response, body: undefined } };
}

/** A part that changes loses what its provider says of it, such as a signature or a reference to its stored form. */
async function judgeContent(call: ModelCall, content: Part[], { finishReason, usage }: Ending): Promise<Part[]> {
  const shown = withBase64(content);
  const tokens = usage && { inputTokens: usage.inputTokens.total, outputTokens: usage.outputTokens.total };
  const judged = await call.judgeResponse({ content: shown }, { finishReason: finishReason?.unified, usage: tokens });
  if (!call.changed) return content;
  const isKept = (part: Part) => shown.some((was) => was === part || stillEquals(was, toJson(part)));
  return rebuilding("post_model_call", () =>
    judged.content.map((part) =>
      isKept(part) ? part : { ...part, providerMetadata: undefined, citations: undefined },
    ),
  );
}

/** A file's bytes have no JSON form. The SDK takes base64 text wherever it takes them. */
export function withBase64<T>(value: T): T {
  if (typeof value !== "object") return value;
  if (types.isArrayBuffer(value)) return Buffer.from(value).toString("base64") as T;
  if (types.isUint8Array(value))
    return Buffer.from(value.buffer, value.byteOffset, value.length).toString("base64") as T;
  if (!Array.isArray(value) && !isPlainObject(value)) return value;
  let copy: object | undefined;
  for (const [name, member] of Object.entries(value)) {
    const shown: unknown = withBase64(member);
    if (!Object.is(shown, member))
      Reflect.set((copy ??= Array.isArray(value) ? [...(value as unknown[])] : { ...value }), name, shown);
  }
  return (copy ?? value) as T;
}
