// A policy sees LangChain's messages as their JSON. This gives a transformed one its class again.
import { hasToJson, isPlainObject } from "../convert.js";
import type { InterventionPoint } from "../types.js";
import { member, unusableTransform } from "./guard.js";

type Constructor = new (fields: unknown) => object;

/** Returns `judged` with the classes that `original` had. */
export function withClasses(point: InterventionPoint, judged: unknown, original: unknown): unknown {
  if (judged === original) return judged;
  const classes = new Map<string, Constructor>();
  collectClasses(original, classes);
  const revive = (value: unknown, before: unknown): unknown => {
    if (value === before) return value;
    if (Array.isArray(value)) return value.map((item, index) => revive(item, member(before, String(index))));
    if (!isPlainObject(value)) return value;
    const fields = Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name, revive(item, member(before, name))]),
    );
    if (fields.lg_name === "Command" && member(before, "lg_name") === "Command") {
      const Command = member(before, "constructor") as Constructor;
      return new Command({ ...fields, graph: member(before, "graph") });
    }
    if (fields.lc !== 1 || fields.type !== "constructor") return fields;
    const Class = classes.get(String(fields.id));
    if (Class === undefined || !isPlainObject(fields.kwargs)) {
      throw unusableTransform(point, "the transform names a LangChain class that the value did not have");
    }
    const { content_blocks: contentBlocks, ...rest } = fields.kwargs;
    return new Class(contentBlocks === undefined ? rest : { ...rest, contentBlocks });
  };
  return revive(judged, original);
}

function collectClasses(value: unknown, classes: Map<string, Constructor>): void {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return;
  const id = hasToJson(value) ? member(value.toJSON(), "id") : undefined;
  if (Array.isArray(id)) classes.set(String(id), value.constructor as Constructor);
  for (const item of Object.values(value)) collectClasses(item, classes);
}
