// LangGraph's checkpoints in a file, so that the examples need no database. In production, use a database's saver.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { MemorySaver } from "@langchain/langgraph";

export function fileSaver(path) {
  const saver = Object.assign(new MemorySaver(), existsSync(path) && deserialize(readFileSync(path)));
  const save = () => writeFileSync(path, serialize({ storage: saver.storage, writes: saver.writes }));
  return Object.assign(saver, { save });
}
