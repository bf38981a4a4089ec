import { isPlainObject, typeName } from "./convert.js";
import { decode } from "./json.js";
import { LibraryError } from "./native.js";
import { refuseUnknown } from "./options.js";
import { encodeRequest, readResult, refusalFor, type WireResult } from "./results.js";
import {
  Decision,
  type InterventionPointRequest,
  type InterventionPointResult,
  type RuntimeClient,
  type RuntimeDescription,
} from "./types.js";

export interface HttpRuntimeOptions {
  /** The server's bearer token. */
  token?: string;
  /** For each request, the answer's body included. The default is 60,000. */
  timeoutMs?: number;
}

const DECISIONS: readonly unknown[] = Object.values(Decision);

/** Asks an `acs serve` process. Any failure to get its answer is a deny. */
export class HttpRuntimeClient implements RuntimeClient {
  readonly #base: URL;
  readonly #headers = new Headers({ "content-type": "application/json" });
  readonly #timeoutMs: number;

  constructor(url: string | URL, options: HttpRuntimeOptions = {}) {
    refuseUnknown(options, ["token", "timeoutMs"]);
    const base = new URL(url);
    if (!["http:", "https:"].includes(base.protocol) || base.username !== "" || base.password !== "") {
      throw new TypeError("the server's URL must be http or https, without credentials; use the token option");
    }
    base.pathname = base.pathname.replace(/\/?$/, "/");
    this.#base = base;
    this.#timeoutMs = options.timeoutMs ?? 60_000;
    if (!(this.#timeoutMs > 0 && this.#timeoutMs < 2 ** 31))
      throw new TypeError("timeoutMs must be from 1 to 2^31 - 1");
    const token = options.token?.trim();
    if (token === undefined) return;
    // Checked here because the error from Headers would quote the token.
    if (!/^[\x20-\x7e]+$/.test(token)) throw new TypeError("token must be printable ASCII text");
    this.#headers.set("authorization", `Bearer ${token}`);
  }

  async evaluateInterventionPoint(request: InterventionPointRequest): Promise<InterventionPointResult> {
    try {
      const text = encodeRequest(request);
      const answer = await this.#exchange("v1/evaluate", text, request.signal);
      if (!isPlainObject(answer.verdict) || !DECISIONS.includes(answer.verdict.decision)) {
        throw this.#failure("its answer has no verdict");
      }
      return readResult(answer as unknown as WireResult, text);
    } catch (error) {
      request.signal?.throwIfAborted();
      return refusalFor(error);
    }
  }

  /** Never cached, because the server can reload its manifest. It rejects on failure. */
  async describe(): Promise<RuntimeDescription> {
    const answer = await this.#exchange("v1/describe");
    if (!isPlainObject(answer.points) || Object.keys(answer.points).length === 0 || !isPlainObject(answer.limits)) {
      throw this.#failure("its answer describes no runtime");
    }
    return answer as unknown as RuntimeDescription;
  }

  async #exchange(path: string, body?: string, signal?: AbortSignal): Promise<Record<string, unknown>> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = (): void => {
      controller.abort();
    };
    const timer = setTimeout(abort, this.#timeoutMs);
    signal?.addEventListener("abort", abort);
    let problem: string;
    try {
      const response = await fetch(new URL(path, this.#base), {
        method: body === undefined ? "GET" : "POST",
        headers: this.#headers,
        body,
        redirect: "manual",
        signal: controller.signal,
      });
      if (response.status === 200) {
        const answer = decode(await response.text());
        const digest = response.headers.get("acs-policy-digest");
        if (isPlainObject(answer)) return digest === null ? answer : { ...answer, policy_digest: digest };
        problem = "its answer is not a JSON object";
      } else {
        await response.body?.cancel();
        problem = `it answered with status ${response.status}`;
      }
    } catch (error) {
      const code = (error as { cause?: { code?: string } }).cause?.code ?? typeName(error);
      problem = controller.signal.aborted
        ? `it did not answer in ${this.#timeoutMs} ms`
        : `the request failed (${code})`;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
    throw this.#failure(problem);
  }

  #failure(problem: string): LibraryError {
    const message = `the server at ${this.#base.origin} gave no result: ${problem}`;
    return new LibraryError({ reason: "runtime_error:policy_invocation_failed", message });
  }
}
