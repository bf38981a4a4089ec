import { typeName } from "./convert.js";
import { ATTRIBUTE_NAMES } from "./generated.js";
import type { TelemetryEvent } from "./telemetry.js";
import { type Awaitable, Decision } from "./types.js";

/** Nothing that a sink throws or rejects with changes a verdict, and no evaluation waits for it. */
export interface TelemetrySink {
  emit(event: TelemetryEvent): unknown;
  forceFlush?(): Awaitable<void>;
  shutdown?(): Awaitable<void>;
}

function warnOfFailure(error: unknown): void {
  process.emitWarning(`a telemetry sink failed with ${typeName(error)}`, { code: "ACS_TELEMETRY_SINK" });
}

/** Runs telemetry code, turning its failure into a process warning. */
export function shielded(work: () => unknown): void {
  void settled(work);
}

async function settled(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    warnOfFailure(error);
  }
}

export class InMemoryTelemetrySink implements TelemetrySink {
  readonly events: TelemetryEvent[] = [];

  emit(event: TelemetryEvent): void {
    this.events.push(event);
  }

  clear(): void {
    this.events.length = 0;
  }

  forceFlush(): void {}
  shutdown(): void {}
}

/** A closed pipe would otherwise end the process with an unhandled error event. */
function writeToStdout(line: string): void {
  process.stdout.write(line, (error) => {
    if (error && process.stdout.listenerCount("error") === 0) process.stdout.once("error", warnOfFailure);
  });
}

/** Writes one line of JSON for each event. */
export class JsonStdoutTelemetrySink implements TelemetrySink {
  readonly #stream: { write(line: string): unknown };

  constructor(stream?: { write(line: string): unknown }) {
    this.#stream = stream ?? { write: writeToStdout };
  }

  emit(event: TelemetryEvent): void {
    this.#stream.write(`${JSON.stringify(event)}\n`);
  }

  forceFlush(): void {}
  shutdown(): void {}
}

/** Feeds several sinks. One that fails does not stop the others. */
export class MultiSink implements TelemetrySink {
  readonly sinks: readonly TelemetrySink[];

  constructor(sinks: Iterable<TelemetrySink>) {
    this.sinks = [...sinks];
    if (!this.sinks.every((sink) => typeof sink.emit === "function")) {
      throw new TypeError("a telemetry sink must be an object with an emit method");
    }
  }

  emit(event: TelemetryEvent): void {
    for (const sink of this.sinks) shielded(() => sink.emit(event));
  }

  async forceFlush(): Promise<void> {
    await Promise.all(this.sinks.map((sink) => settled(() => sink.forceFlush?.())));
  }

  async shutdown(): Promise<void> {
    await Promise.all(this.sinks.map((sink) => settled(() => sink.shutdown?.())));
  }
}

export const DEFAULT_OTEL_METER_NAME = "agent_control_specification";

type Attributes = Record<string, string>;

/** The part of OpenTelemetry's MeterProvider in use, so that its types are not a dependency. */
export interface MeterProviderLike {
  getMeter(name: string): Meter;
  forceFlush?(): Promise<void>;
}

interface Meter {
  createCounter(name: string): { add(value: number, attributes: Attributes): void };
  createHistogram(name: string): { record(value: number, attributes: Attributes): void };
}

interface Instruments {
  meter: Meter;
  counters: Map<string, ReturnType<Meter["createCounter"]>>;
  duration: ReturnType<Meter["createHistogram"]>;
}

/** Counts decisions and records their durations as OpenTelemetry metrics. */
export class OtelMetricsTelemetrySink implements TelemetrySink {
  readonly meterName: string;
  readonly #provider: MeterProviderLike | undefined;
  #instruments: Instruments | undefined;

  constructor(meterName = DEFAULT_OTEL_METER_NAME, options: { meterProvider?: MeterProviderLike } = {}) {
    this.meterName = meterName;
    this.#provider = options.meterProvider ?? globalProvider();
  }

  /** False if there is no provider and `@opentelemetry/api` is not installed. The sink then does nothing. */
  get available(): boolean {
    return this.#provider !== undefined;
  }

  emit(event: TelemetryEvent): void {
    if (this.#provider === undefined || event.eventType !== "decision" || event.decision === null) return;
    // Asked each time, because the global provider can be set after this sink is made.
    const meter = this.#provider.getMeter(this.meterName);
    if (this.#instruments?.meter !== meter) this.#instruments = createInstruments(meter);
    const attributes = attributesOf(event);
    this.#instruments.counters.get(event.decision)?.add(1, attributes);
    if (event.durationMs !== null) this.#instruments.duration.record(event.durationMs, attributes);
  }

  async forceFlush(): Promise<void> {
    await this.#provider?.forceFlush?.();
  }

  /** The provider is the host's, so it is flushed and left running. */
  shutdown(): Promise<void> {
    return this.forceFlush();
  }
}

/** What `telemetry_attributes` gives. A host without the library must still count denials while its server is down. */
function attributesOf(event: TelemetryEvent): Attributes {
  const members = event.toJSON();
  const texts = ATTRIBUTE_NAMES.map((name) => [name, [members[name]].flat().join(",")] as const);
  return Object.fromEntries(texts.filter(([, text]) => text !== ""));
}

function createInstruments(meter: Meter): Instruments {
  const counters = new Map(
    Object.values(Decision).map((decision) => [decision, meter.createCounter(`acs_intervention_${decision}_total`)]),
  );
  return { meter, counters, duration: meter.createHistogram("acs_intervention_duration_ms") };
}

let warnedOfMissingApi = false;

function globalProvider(): MeterProviderLike | undefined {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- an optional peer, loaded on use
    return (require("@opentelemetry/api") as { metrics: MeterProviderLike }).metrics;
  } catch {
    if (!warnedOfMissingApi) process.emitWarning("@opentelemetry/api is not installed, so no metrics are recorded");
    warnedOfMissingApi = true;
    return undefined;
  }
}
