// What an agent's messages tell of its turn, and of which of them have been judged.
import { createHash } from "node:crypto";
import { type Message, textOf } from "../adapters/langchain-messages.js";

export interface State {
  messages: Message[];
  structuredResponse?: unknown;
}

const SEAL = "agent_control";

export function isInput({ type }: Message): boolean {
  return !["ai", "tool", "system"].includes(type);
}

export function inputSince(messages: Message[], isLastBefore: (message: Message) => boolean): Message[] {
  return messages.slice(messages.findLastIndex(isLastBefore) + 1).filter(isInput);
}

export function hasSeal(message: Message): boolean {
  return message.response_metadata?.[SEAL] !== undefined;
}

/** Tells a reply that was judged in this turn from one that was replayed or edited. */
export function isSealedNow(messages: Message[], reply: Message): boolean {
  return reply.response_metadata?.[SEAL] === sealOf(messages, reply);
}

export function seal(messages: Message[], reply: Message): Message {
  const response_metadata = { ...reply.response_metadata, [SEAL]: sealOf(messages, reply) };
  // A checkpoint writes a message from the fields that it was made with.
  Object.assign(Reflect.get(reply, "lc_kwargs") as object, { response_metadata });
  return Object.assign(reply, { response_metadata });
}

function sealOf(messages: Message[], reply: Message): string {
  const sealed = JSON.stringify([messages.findLast(isInput)?.id, textOf(reply)]);
  return createHash("sha256").update(sealed).digest("hex").slice(0, 16);
}
