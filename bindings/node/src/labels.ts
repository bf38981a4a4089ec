import { operate } from "./native.js";
import type { InterventionPointResult, JsonObject, Snapshot } from "./types.js";

interface Carried {
  ifc: JsonObject;
}

/**
 * Carries the `result_labels` of actions that went ahead into `ifc.source_labels` of
 * later snapshots. Keep one for each conversation, and give it to flows as `labelTracker`.
 */
export class LabelTracker {
  #labels: readonly string[] = [];

  constructor(labels: readonly string[] = []) {
    this.#add(labels);
  }

  /** Sorted, without repeats. */
  get labels(): readonly string[] {
    return this.#labels;
  }

  /** Takes the labels of a result. Flows call it when an action goes ahead. */
  record(result: InterventionPointResult): void {
    this.#add(result.verdict.result_labels ?? []);
  }

  /** Returns the snapshot with the labels added to its own, for a host that evaluates points itself. */
  apply(snapshot: Snapshot): Snapshot {
    const { ifc } = operate("carry_labels", { labels: this.#labels, snapshot_ifc: snapshot.ifc }) as Carried;
    return { ...snapshot, ifc };
  }

  #add(added: readonly string[]): void {
    if (!Array.isArray(added) || !added.every((label) => typeof label === "string")) {
      throw new TypeError("labels must be a list of strings");
    }
    // Kept at once, with no operation, so that flows in parallel cannot lose each other's labels.
    if (added.length > 0) this.#labels = Object.freeze([...new Set([...this.#labels, ...added])].sort());
  }
}
