// Times `await evaluateInterventionPoint` on one request and prints a line of JSON.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { AgentControl } from "../../bindings/node/lib/index.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "1" } },
});
if (positionals.length !== 2) throw new Error("usage: bench.mjs MANIFEST REQUEST_FILE [--seconds N]");

const control = AgentControl.fromPath(positionals[0]);
const { intervention_point: point, snapshot, mode } = JSON.parse(readFileSync(positionals[1], "utf8"));

async function measure(seconds) {
  const samples = [];
  const deadline = performance.now() + seconds * 1000;
  for (let started; (started = performance.now()) < deadline || samples.length < 5;) {
    await control.evaluateInterventionPoint(point, snapshot, mode);
    samples.push(performance.now() - started);
  }
  return Float64Array.from(samples).sort();
}

await measure(Number(values.seconds) / 5);
const samples = await measure(Number(values.seconds));
const nanoseconds = (rank) => Math.round(samples[Math.floor(samples.length * rank)] * 1e6);
const { verdict } = await control.evaluateInterventionPoint(point, snapshot, mode);
console.log(JSON.stringify({ median_ns: nanoseconds(0.5), p99_ns: nanoseconds(0.99), decision: verdict.decision }));
