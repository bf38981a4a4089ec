// The two ways to ask for a verdict. The host applies it.
import { Engine, POINTS } from "./engine.js";
import { checkedText } from "./operations.js";
import type { HostOptions, RegoBundle, Verdict } from "./types.js";

/** An agent-hooks interceptor that judges each context at the point that it names. */
export class AcsInterceptor {
  readonly #engine: Engine;

  private constructor(
    engine: Engine,
    readonly name: string,
  ) {
    this.#engine = engine;
  }

  static fromPath(path: string, { name = "acs", ...host }: HostOptions & { name?: string } = {}): AcsInterceptor {
    return new AcsInterceptor(new Engine({ manifest_path: checkedText(path, "path") }, undefined, host), name);
  }

  /** Denies if the point is missing, unknown or unbound. */
  intercept(context: object): Verdict {
    const { interception_point: point } = Object(context) as { interception_point?: unknown };
    return this.#engine.evaluate(POINTS.find((name) => name === point) ?? "", context);
  }
}

/** A manifest with its policies compiled. It never changes. */
export class ActivatedPolicy {
  readonly #engine: Engine;

  private constructor(engine: Engine) {
    this.#engine = engine;
  }

  static activate(path: string, host: HostOptions = {}): ActivatedPolicy {
    return new ActivatedPolicy(new Engine({ manifest_path: checkedText(path, "path") }, undefined, host));
  }

  /** Each of `bundles` takes the place of the `bundle` of the Rego policy with its id. */
  static activateFromMemory(
    yaml: string,
    bundles: Record<string, RegoBundle> | undefined,
    host: HostOptions = {},
  ): ActivatedPolicy {
    return new ActivatedPolicy(new Engine({ manifest: checkedText(yaml, "the manifest") }, bundles ?? {}, host));
  }

  /** The bound points, in the order in which an agent meets them. */
  interventionPoints(): string[] {
    return [...this.#engine.points];
  }

  governs(point: string): boolean {
    return this.#engine.points.includes(point);
  }

  /** Denies at a point that is not bound, and throws for a name that is no point. */
  evaluate(point: string, context: object): Verdict {
    if (!POINTS.includes(point)) throw new TypeError(`the point must be one of ${POINTS.join(", ")}`);
    return this.#engine.evaluate(point, context);
  }
}
