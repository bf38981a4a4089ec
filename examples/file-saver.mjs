// LangGraph's checkpoints in a file, so that the examples need no database. In production, use a database's saver.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";

/** Fills a `MemorySaver` from the file, and gives it a method `save`. */
export function fileSaver(saver, path) {
  Object.assign(saver, existsSync(path) && deserialize(readFileSync(path)));
  const save = () => writeFileSync(path, serialize({ storage: saver.storage, writes: saver.writes }));
  return Object.assign(saver, { save });
}
