// LangChain's messages. A new one takes its class from one that the framework made, so nothing is imported.
import { isPlainObject } from "../convert.js";
import { encode } from "../json.js";
import { member } from "./guard.js";
import { TEXT } from "./kit/text.js";

type Members = Record<string, unknown>;

export interface Fields {
  type: string;
  id?: string;
  content: string | unknown[];
  tool_calls?: { id?: string; name: string; args: unknown }[];
  additional_kwargs?: Members;
  response_metadata?: Members;
}

export interface Message extends Fields {
  /** Only a chunk has this. */
  concat?: (next: Message) => Message;
}

const FIELDS = [
  ...["type", "id", "name", "role", "content", "additional_kwargs", "response_metadata"],
  ...["tool_calls", "invalid_tool_calls", "usage_metadata", "tool_call_id", "status"],
];

/** Where providers repeat a reply's text or tool calls. */
const COPIES = ["logprobs", "output", "parsed", "tool_calls", "__raw_response"];

/** Leaves out an artifact, which no model gets, and `tool_call_chunks`, which would overrule `tool_calls`. */
export function fieldsOf(message: Fields): Fields {
  const present = FIELDS.map((name) => [name, member(message, name)]).filter(([, value]) => value !== undefined);
  return Object.fromEntries(present) as Fields;
}

/** A message of the same class as `like`. */
export function messageLike(like: Message, fields: object): Message {
  return new (like.constructor as new (fields: object) => Message)({ ...fields });
}

/** The places of the text in a message's fields. */
export function textPaths({ content }: Fields): (string | number)[][] {
  if (typeof content === "string") return [["content"]];
  return content.flatMap((block, index) => (member(block, "type") === "text" ? [["content", index, "text"]] : []));
}

export function textOf(message: Fields): string {
  return textPaths(message)
    .map((path) => member(message, ...path.map(String)))
    .join("");
}

/** Content that stands for any text, in the form that a chunk's finished message will have. */
export function frameContent(chunk: Message | undefined): Fields["content"] {
  return Array.isArray(chunk?.content) ? [{ type: "text", text: TEXT }] : TEXT;
}

/** As `frameContent`, for a wrapper, whose policy sees a message's JSON. */
export function frameMessage(chunk: Message | undefined): object {
  const id = ["langchain_core", "messages", "AIMessageChunk"];
  return { lc: 1, type: "constructor", id, kwargs: { content: frameContent(chunk) } };
}

/** The reply that a transform made of `original`, without what would repeat the original. */
export function changedReply(original: Message, judged: Fields): Message {
  const without = (members: Members = {}) =>
    Object.fromEntries(Object.entries(members).filter(([name]) => !COPIES.includes(name)));
  const kept = new Set(judged.tool_calls?.map((call) => encode(call)));
  const changed = original.tool_calls?.filter((call) => !kept.has(encode(call))).map(({ id }) => id) ?? [];
  const isStale = (block: unknown) =>
    isPlainObject(block) && changed.some((id) => id && [block.id, block.call_id].includes(id));
  return messageLike(original, {
    ...fieldsOf(judged),
    id: judged.id ?? original.id,
    content: typeof judged.content === "string" ? judged.content : judged.content.filter((block) => !isStale(block)),
    additional_kwargs: without(judged.additional_kwargs),
    response_metadata: without(judged.response_metadata),
  });
}

/** The chunk that ends a stream, with the `rest` of the text, or else all of the content. */
export function lastChunk(like: Message, reply: Fields, rest: string | undefined): Message {
  const calls = reply.tool_calls?.map(({ id, name, args }, index) => {
    return { type: "tool_call_chunk", id, name, args: encode(args), index };
  });
  return messageLike(like, { ...fieldsOf(reply), content: rest ?? reply.content, tool_call_chunks: calls });
}
