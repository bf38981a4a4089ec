// The arguments that a function tool of `@openai/agents` will really get. A tool hides its parser, and its
// JSON Schema lacks the defaults. Only a runner can use that parser, and it shows the outcome to `needsApproval`.
import { isDeepStrictEqual } from "node:util";
import { isPlainObject } from "../convert.js";
import { encode } from "../json.js";
import type { Method } from "../proxy.js";
import { unusableTransform } from "./guard.js";
import { parsed } from "./kit/text.js";
import { coerceArguments } from "./kit/tool-call.js";
import { rehearse } from "./openai-agents-rehearsal.js";

export type Parse = (text: string) => Promise<unknown>;

/** The tool makes `args` out of `text`. */
export interface Reading {
  args: unknown;
  text: unknown;
}

/** Text that the tool rejects reads as the model wrote it. Without an agent, all text does. */
export function parserOf(invoke: Method, agent: unknown): Parse {
  return async (text) => {
    let found = parsed(text);
    if (agent === undefined || !isPlainObject(found)) return found;
    found = undefined;
    const needsApproval = (_: unknown, args: unknown) => {
      found = args;
      return true;
    };
    await rehearse(agent, { invoke, needsApproval }, text);
    if (found === undefined) throw new TypeError("Invalid arguments: the tool does not read them as plain data");
    return found;
  };
}

/**
 * `known` is what the runner has made of the text already. A tool that has only a JSON Schema checks nothing,
 * and what lies behind it may coerce, so that is done here first. The error for a misfit is for the model.
 */
export async function readArguments(text: unknown, schema: unknown, parse: Parse, known?: unknown): Promise<Reading> {
  if (typeof text !== "string") return { args: text, text };
  const given = parsed(text === "" ? "{}" : text);
  if (!isPlainObject(given)) return { args: given, text };
  const asWritten = async () => ({ args: known ?? (text === "" ? given : await parse(text)), text });
  if (!isPlainObject(schema)) return asWritten();
  let coerced: unknown;
  try {
    coerced = coerceArguments(schema, given);
  } catch (misfit) {
    // The tool's parser may take more than its schema tells the model.
    const reading = await asWritten();
    if (!isDeepStrictEqual(coerceArguments(schema, reading.args), reading.args)) throw misfit;
    return reading;
  }
  return isDeepStrictEqual(coerced, given)
    ? asWritten()
    : { args: await parse(encode(coerced)), text: encode(coerced) };
}

/** The tool parses its arguments again, and must arrive at what was judged. */
export async function textFor(judged: unknown, { args, text }: Reading, parse: Parse): Promise<unknown> {
  if (typeof text !== "string") return judged;
  if (judged === args && (text === "" || isDeepStrictEqual(args, parsed(text)))) return text;
  // Spelt out, a default that is made anew each time keeps the value that was judged.
  const spelt = encode(judged);
  const again = await parse(spelt).catch(() => undefined);
  if (again !== undefined && isDeepStrictEqual(parsed(encode(again)), parsed(spelt))) return spelt;
  if (judged === args) return text;
  throw unusableTransform("pre_tool_call", "the tool's schema changes the transformed arguments");
}
