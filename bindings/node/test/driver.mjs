// One support agent on any framework, behind one interface. Its state is in a folder.
// Each module in drivers/ exports subclasses of Driver, and the scenarios run on all of them.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AgentControl } from "libacs";
import { z } from "zod";
import "./adapter-support.mjs";
import { ROOT } from "./support.mjs";

const MANIFEST = join(ROOT, "tests", "golden", "adapters", "manifest.yaml");

/** `names` chooses among the classes, or among their files. Without any, it gives them all. */
export async function loadDrivers(names = []) {
  const home = new URL("drivers/", import.meta.url);
  const found = [];
  for (const file of readdirSync(home).sort()) {
    const isChosen = (each) => names.length === 0 || names.includes(each.name) || names.includes(file.slice(0, -4));
    const exported = Object.values(await import(new URL(file, home)));
    found.push(
      ...exported.filter((each) => each?.prototype instanceof Driver && isChosen(each)).map((each) => [file, each]),
    );
  }
  if (found.length === 0) throw new Error(`there is no driver ${names.join(" or ")}`);
  return found;
}

/**
 * A subclass has two methods:
 * - `build()` returns the framework's agent, which becomes `this.agent`. It is called once, before the first run.
 * - `run(turn, {text, approved, chat, context})` makes one run and fills in the turn. With `text`, a user says that.
 *   Without it, a person gives the answer `approved` to each paused call. It rejects with the block that ends a run.
 *   All that a later run needs must be in files named by `saved`, as another process may make it.
 */
export class Driver {
  /** What the tools were called with. */
  ran = [];
  onText = () => {};

  /** `load` has more options for the control. The others are the adapter's. */
  constructor(folder, url, { stream = false, session = true, load = {}, ...options } = {}) {
    Object.assign(this, { folder, url, stream });
    const files = { sessionStore: join(folder, "sessions"), auditLog: join(folder, "audit.jsonl") };
    this.control = AgentControl.fromPath(MANIFEST, { ...files, ...load });
    // A run's context is its tenant and its own snapshot.
    this.options = {
      ...options,
      session: session && ((context) => ({ tenant: context.tenant })),
      snapshot: (context) => context.snapshot,
    };
  }

  /** Each is `{name, description, schema, execute}`. Their Zod schemas coerce, and have a default. */
  tools() {
    const number = z.coerce.number();
    const flag = z.preprocess((given) => (typeof given === "string" ? given === "true" : Boolean(given)), z.boolean());
    const tool = (name, members, answer) => ({
      name,
      description: name.replace("_", " "),
      schema: z.object(members),
      execute: async (args) => {
        this.ran.push([name, ...Object.keys(members).map((member) => args[member])]);
        return answer(args);
      },
    });
    const fetchPage = ({ address }) => {
      if (!address.startsWith("broken")) return "by ann@example.com";
      throw new Error(`the page said ${address.slice(7) || "write to eve@example.com"}`);
    };
    return [
      tool("delete_files", { path: z.string(), force: flag.default(true) }, () => "deleted"),
      tool("refund", { amount: number }, ({ amount }) => `refunded ${amount}`),
      tool("ping", { number }, () => "pong"),
      tool("fetch_page", { address: z.string() }, fetchPage),
      tool("send_email", { text: z.string() }, () => "sent"),
    ];
  }

  /** The other members of `where` are the run's snapshot. */
  say(text, where) {
    return this.#go({ text }, where);
  }

  answer(approved, where) {
    return this.#go({ approved }, where);
  }

  async #go(given, { chat = "chat", tenant = "acme", ...snapshot } = {}) {
    // `paused` counts the calls that wait, `deltas` has the streamed text, and `events` all that the caller was handed.
    const turn = (this.turn = { answer: undefined, paused: 0, deltas: [], events: [] });
    this.agent ??= await this.build();
    await this.run(turn, { ...given, chat, context: { tenant, snapshot } });
    return turn;
  }

  heard(turn, text) {
    if (!text) return;
    turn.deltas.push(text);
    this.onText();
  }

  /** The path of a file for one conversation's state. */
  saved(chat, context) {
    return join(this.folder, `${context.tenant}-${chat}.saved`);
  }

  load(chat, context) {
    const path = this.saved(chat, context);
    return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
  }

  save(chat, context, state) {
    writeFileSync(this.saved(chat, context), JSON.stringify(state));
  }
}
