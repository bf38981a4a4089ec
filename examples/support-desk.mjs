// What the support agent's examples share: a tool, a scripted model and a scratch folder.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { scriptedModel } from "./scripted-model.mjs";

export const MANIFEST = new URL("support-desk/manifest.yaml", import.meta.url);
export const QUESTION = "Refund both of my orders.";
const SCRIPT = [
  [["refund", { amount: 450 }]],
  [["refund", { amount: 90 }]],
  "I refunded 450, which is all that I can. The receipt went to sam@example.com.",
];

export function refund({ amount }) {
  console.log(`refunded ${amount}`);
  return "done";
}

/** Gives `main` the model's URL, and then prints what the audit log says of the refunds. */
export async function supportDesk(main) {
  const [home, folder] = [process.cwd(), mkdtempSync(join(tmpdir(), "support-desk-"))];
  process.chdir(folder);
  try {
    await main((await scriptedModel(...SCRIPT)).url);
    const lines = readFileSync("audit.jsonl", "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const events = lines.filter(({ tool, event }) => tool && event !== "decision").map(({ event }) => event);
    console.log("\naudit:", ...events);
  } finally {
    process.chdir(home);
    rmSync(folder, { recursive: true });
  }
}
