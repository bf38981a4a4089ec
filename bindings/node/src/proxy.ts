// A view of an object on which every method is guarded or refused.
import { types } from "node:util";
import { unsupportedRoute } from "./errors.js";

export type Method = (...args: unknown[]) => unknown;

/** Given the original method, bound to its object, returns the one that callers get. */
export type Route = (original: Method) => Method;

/** For methods that reach no model or tool. */
export const unguarded: Route = (original) => original;

/**
 * `routes` are keyed by path, such as `chat.completions.create`, and the empty path is a
 * call of `target` itself. Any other method, at any depth, throws when called, or rejects if it is async.
 */
export function guardObject<T extends object>(target: T, routes: ReadonlyMap<string, Route>): T {
  return view(target, undefined, "", routes) as T;
}

function view(target: object, owner: unknown, path: string, routes: ReadonlyMap<string, Route>): object {
  const members = new Map<string | symbol, { original: unknown; shown: unknown }>();
  const get = (_: object, key: string | symbol): unknown => {
    const original: unknown = Reflect.get(target, key);
    if (Object(original) !== original || isInert(original) || key === "constructor") return original;
    let member = members.get(key);
    if (member === undefined || member.original !== original) {
      const memberPath = path === "" ? String(key) : `${path}.${String(key)}`;
      member = { original, shown: view(original as object, target, memberPath, routes) };
      members.set(key, member);
    }
    return member.shown;
  };
  const refuse = (): Promise<never> => {
    const problem = `${path || "the object"} is not guarded, so no policy would see this call`;
    const error = unsupportedRoute(`${problem}; ${guardedNames(routes)}`);
    if (types.isAsyncFunction(target) && !types.isGeneratorFunction(target)) return Promise.reject(error);
    throw error;
  };
  const route = typeof target === "function" ? routes.get(path)?.((target as Method).bind(owner)) : undefined;
  // A stand-in, because a proxy may not replace the members of a frozen target.
  const standIn = typeof target === "function" ? () => undefined : Array.isArray(target) ? [] : {};
  return new Proxy(standIn, {
    get,
    apply: (_, __, args: unknown[]) => (route ?? refuse)(...args),
    has: (_, key) => Reflect.has(target, key),
    set: (_, key, value) => Reflect.set(target, key, value),
    deleteProperty: (_, key) => Reflect.deleteProperty(target, key),
    getPrototypeOf: () => Reflect.getPrototypeOf(target),
    ownKeys: () => Reflect.ownKeys(target),
    getOwnPropertyDescriptor: (_, key) => {
      const own = Reflect.getOwnPropertyDescriptor(target, key);
      const configurable = !(Array.isArray(standIn) && key === "length");
      return own && { value: get(standIn, key), enumerable: own.enumerable, writable: true, configurable };
    },
  });
}

function guardedNames(routes: ReadonlyMap<string, Route>): string {
  const names = [...routes].filter(([, route]) => route !== unguarded).map(([path]) => path || "calling it");
  return `the guarded routes are: ${names.join(", ")}`;
}

/** Methods such as `call`, `bind` and `map`, which reach the target only through its view. */
const GENERIC_METHODS = new Set(
  [Object.prototype, Function.prototype, Array.prototype].flatMap((prototype: object) =>
    Object.values(Object.getOwnPropertyDescriptors(prototype)).map((member): unknown => member.value),
  ),
);

function isInert(value: unknown): boolean {
  if (typeof value === "function") return GENERIC_METHODS.has(value);
  return types.isDate(value) || types.isRegExp(value) || ArrayBuffer.isView(value) || value instanceof URL;
}
