// JSON text with exact integers. Node 20 has neither JSON.rawJSON nor a reviver's
// source text, so a big integer crosses JSON.parse and JSON.stringify as a marked string.
import { toJson } from "./convert.js";
import type { JsonValue } from "./types.js";

const MAY_HOLD_BIG_INTEGER = /[:,[]\s*-?\d{16}/;
/** Not a whole string at a time, which overflows the matcher's stack at a few million escapes. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?[1-9]\d*$/;

/** New each time, so that no content can pose as a number. */
function newMark(): string {
  return globalThis.crypto.randomUUID();
}

export function stringify(data: JsonValue): string {
  try {
    // Many programs add this method, which would show a policy text or a rounded number.
    if (!("toJSON" in BigInt.prototype)) return JSON.stringify(data);
  } catch (error) {
    // In JSON data, only a bigint causes a TypeError.
    if (!(error instanceof TypeError)) throw error;
  }
  const mark = newMark();
  const text = JSON.stringify(data, function (this: Record<string, unknown>, name) {
    const value = this[name];
    return typeof value === "bigint" ? `${mark}${value}` : value;
  });
  return text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}

/** JSON text that is sent as it is, because parsing it would respell `1.0` as `1`. */
export class JsonText {
  constructor(readonly text: string) {}
}

export function encode(value: unknown, maxSnapshotBytes?: number): string {
  return value instanceof JsonText ? value.text : stringify(toJson(value, maxSnapshotBytes));
}

/** Encodes one object with the members of all the parts, which may be JsonText. Spreading them would be slower. */
export function encodeMembers(...parts: Readonly<Record<string, unknown>>[]): string {
  let text = "";
  for (const members of parts) {
    for (const name of Object.keys(members)) {
      if (members[name] !== undefined) text += `${text && ","}${JSON.stringify(name)}:${encode(members[name])}`;
    }
  }
  return `{${text}}`;
}

/** Parses the text of an object or an array. */
export function decode(text: string): unknown {
  if (!MAY_HOLD_BIG_INTEGER.test(text)) return JSON.parse(text);
  const mark = newMark();
  let inString = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return !inString && INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** For text that may not come from the library. */
export function decodeOrNothing(text: string): unknown {
  try {
    return decode(text);
  } catch {
    return undefined;
  }
}
