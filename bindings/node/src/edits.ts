// Applies the library's edits to a host value without changing the original.
import { types } from "node:util";
import { defineMember, hasToJson, inheritedNames, toJson } from "./convert.js";
import type { JsonValue } from "./types.js";

export interface Edit {
  path: (string | number)[];
  /** Absent to remove the member. */
  value?: JsonValue;
}

/** Copies only the containers on an edit's path, so everything else keeps its class and identity. */
export function applyEdits(subject: unknown, edits: readonly Edit[]): unknown {
  const copies = new Set<unknown>();
  const apply = (current: unknown, { path, value }: Edit, depth: number): unknown => {
    const key = path[depth];
    if (key === undefined) return value;
    const container = copies.has(current) ? (current as object) : editableCopy(current as object);
    copies.add(container);
    const removes = value === undefined && depth === path.length - 1;
    if (types.isMap(container)) {
      if (removes) container.delete(key);
      else container.set(key, apply(container.get(key), { path, value }, depth + 1));
    } else if (removes) Reflect.deleteProperty(container, key);
    else defineMember(container, key, apply(Reflect.get(container, key), { path, value }, depth + 1));
    return container;
  };
  return edits.reduce((current, edit) => apply(current, edit, 0), subject);
}

/** A value whose JSON is not simply its own fields becomes that JSON: a copy could keep what a policy removed. */
function editableCopy(value: object): object {
  if (hasToJson(value)) return toJson(value) as object;
  if (types.isMap(value)) return new Map(value);
  if (Array.isArray(value) || types.isSet(value)) return [...(value as Iterable<unknown>)];
  if (types.isTypedArray(value) || types.isNativeError(value) || inheritedNames(value).length > 0) {
    return toJson(value) as object;
  }
  return Object.setPrototypeOf({ ...value }, Object.getPrototypeOf(value) as object | null) as object;
}
