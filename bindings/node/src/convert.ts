// Turns the host's values into JSON data. JSON.stringify would show a policy `{}`
// for a Map and `null` for NaN, while the action got the real thing.
import { isUtf8 } from "node:buffer";
import { types } from "node:util";
import type { JsonObject, JsonValue } from "./types.js";

const MAX_DEPTH = 1000;
/** Keeps the copy within Node's heap when a small value shares its branches many times over. */
const MAX_CONTAINERS = 8_000_000;
/** The most that one operation of the library accepts. */
const MAX_BYTES = 256 * 1024 * 1024;

/** A value that cannot be shown to a policy. The message never quotes it. */
export class ConversionError extends TypeError {
  constructor(
    message: string,
    readonly overLimit = false,
  ) {
    super(message);
  }
}

/** Returns a deep copy as JSON data. Strings are shared, so the cost follows the number of values. */
export function toJson(value: unknown, maxSnapshotBytes = MAX_BYTES): JsonValue {
  return new Converter(maxSnapshotBytes).convert(value);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype === Object.prototype || prototype === null || isRootPrototype(prototype);
}

/** Also true in another `vm` context, where test runners such as Jest make their objects. */
function isRootPrototype(prototype: object): boolean {
  return Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, "isPrototypeOf");
}

export function hasToJson(value: object): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown }).toJSON === "function";
}

function isIterable(value: object): boolean {
  return Symbol.asyncIterator in value || Symbol.iterator in value;
}

/** Assignment would take a member named `__proto__` for the prototype. */
export function defineMember(target: object, name: string | number, value: unknown): void {
  Object.defineProperty(target, name, { value, enumerable: true, writable: true, configurable: true });
}

/** The getters and data that an instance inherits, which its user can read like its own fields. */
export function inheritedNames(value: object): string[] {
  const names: string[] = [];
  let prototype = Object.getPrototypeOf(value) as object | null;
  while (prototype !== null && !isRootPrototype(prototype)) {
    for (const [name, member] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (member.get !== undefined || (member.enumerable && typeof member.value !== "function")) names.push(name);
    }
    prototype = Object.getPrototypeOf(prototype) as object | null;
  }
  return names;
}

export function typeName(value: unknown): string {
  if (typeof value !== "object" || value === null) return value === null ? "null" : typeof value;
  const name = (Object.getPrototypeOf(value) as { constructor?: { name?: unknown } } | null)?.constructor?.name;
  return typeof name === "string" && name !== "" ? name : "object";
}

class Converter {
  readonly #ancestors: object[] = [];
  readonly #maxBytes: number;
  /** Never more than the size of the text, so the library still has the last word on limits. */
  #bytes = 0;
  #containers = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  convert(value: unknown): JsonValue {
    switch (typeof value) {
      case "string":
        this.#charge(value.length);
        return value;
      case "number":
        return Number.isFinite(value) ? value : this.#refuse("NaN or an infinite number");
      case "boolean":
      case "bigint":
        return value;
      case "undefined":
        return null;
      case "object":
        return value === null ? null : this.#nested(value);
      default:
        return this.#refuse(`a ${typeof value}`);
    }
  }

  #nested(value: object): JsonValue {
    const ancestors = this.#ancestors;
    if (ancestors.includes(value)) this.#refuse("a reference to itself");
    if (ancestors.push(value) > MAX_DEPTH) {
      throw new ConversionError(`it is nested more than ${MAX_DEPTH} levels deep`, true);
    }
    if (++this.#containers > MAX_CONTAINERS) {
      throw new ConversionError(`it has more than ${MAX_CONTAINERS} arrays and objects`, true);
    }
    let converted: JsonValue;
    if (Array.isArray(value) && !hasToJson(value)) converted = this.#items(value);
    else if (isPlainObject(value) && !hasToJson(value) && !isIterable(value))
      converted = this.#members(value, Object.keys(value));
    else converted = this.#special(value);
    ancestors.pop();
    return converted;
  }

  #items(items: ArrayLike<unknown>): JsonValue[] {
    this.#charge(items.length + 1);
    // A copy has the exact size, where pushing would reserve room for 17 items.
    const converted = Array.from(items);
    for (let index = 0; index < converted.length; index++) converted[index] = this.convert(converted[index]);
    return converted as JsonValue[];
  }

  #members(source: object, names: readonly string[]): JsonObject {
    const converted: JsonObject = {};
    for (const name of names) {
      const member = (source as Record<string, unknown>)[name];
      if (member === undefined) continue;
      this.#charge(name.length + 3);
      if (name === "__proto__") defineMember(converted, name, this.convert(member));
      else converted[name] = this.convert(member);
    }
    return converted;
  }

  #special(value: object): JsonValue {
    if (types.isDate(value))
      return Number.isNaN(value.getTime()) ? this.#refuse("an invalid Date") : value.toISOString();
    if (types.isUint8Array(value)) return this.#text(value);
    if (types.isAnyArrayBuffer(value)) return this.#text(new Uint8Array(value));
    if (hasToJson(value)) return this.convert(value.toJSON());
    if (types.isTypedArray(value)) return this.#items(value);
    if ((types.isSet(value) || types.isMap(value)) && Object.keys(value).length > 0) {
      this.#refuse(`an instance of ${typeName(value)} that has fields beside its entries`);
    }
    if (types.isSet(value)) return this.#items([...value]);
    if (types.isMap(value)) return this.#map(value);
    if (types.isRegExp(value)) return this.convert(String(value));
    if (types.isBoxedPrimitive(value)) return this.convert(value.valueOf());
    if (types.isNativeError(value))
      return this.#members(value, ["name", "message", "cause", "errors", ...Object.keys(value)]);
    return this.#instance(value);
  }

  #text(bytes: Uint8Array): string {
    this.#charge(bytes.length);
    if (!isUtf8(bytes)) this.#refuse("bytes that are not UTF-8 text; give binary data as a base64 string");
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
  }

  #map(map: ReadonlyMap<unknown, unknown>): JsonObject {
    const names = [...map.keys()];
    if (!names.every((name) => typeof name === "string")) this.#refuse("a Map with a key that is not a string");
    return this.#members(Object.fromEntries(map) as object, names);
  }

  #instance(value: object): JsonObject {
    const opaque = isIterable(value) || Symbol.toStringTag in value || "then" in value;
    const names = opaque ? [] : [...Object.keys(value), ...inheritedNames(value)];
    if (names.length === 0) this.#refuse(`an instance of ${typeName(value)}, whose content a policy cannot see`);
    return this.#members(value, names);
  }

  #charge(bytes: number): void {
    this.#bytes += bytes;
    if (this.#bytes <= this.#maxBytes) return;
    const limit = this.#maxBytes === MAX_BYTES ? "the most bytes that the library takes" : "max_snapshot_bytes";
    throw new ConversionError(`it is over ${limit} (${this.#maxBytes})`, true);
  }

  #refuse(what: string): never {
    throw new ConversionError(`at depth ${this.#ancestors.length} it holds ${what}`);
  }
}

/** Whether two conversions of one value agree. */
function sameJson(left: JsonValue | undefined, right: JsonValue | undefined): boolean {
  if (left === right) return true;
  if (typeof left !== "object" || typeof right !== "object" || left === null || right === null) return false;
  if (Array.isArray(left) || Array.isArray(right)) {
    if (!Array.isArray(left) || !Array.isArray(right) || left.length !== right.length) return false;
    return left.every((item, index) => sameJson(item, right[index]));
  }
  const names = Object.keys(left);
  if (names.length !== Object.keys(right).length) return false;
  return names.every((name) => Object.hasOwn(right, name) && sameJson(left[name], right[name]));
}

/** Whether a live value still converts to what was judged. */
export function stillEquals(live: unknown, judged: JsonValue): boolean {
  try {
    return sameJson(toJson(live), judged);
  } catch {
    return false;
  }
}
