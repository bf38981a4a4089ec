import { isPlainObject, typeName } from "./convert.js";
import { decodeOrNothing } from "./json.js";
import { LibraryError } from "./native.js";
import { refuseUnknown } from "./options.js";
import { encodeRequest, isResult, judgedInput, readPolicyInput, readResult, refusalFor } from "./results.js";
import type { InterventionPointRequest, InterventionPointResult, RuntimeClient, RuntimeDescription } from "./types.js";

export interface HttpRuntimeOptions {
  /** The server's bearer token. */
  token?: string;
  /** For each request, the answer's body included. The default is 60,000. */
  timeoutMs?: number;
}

/** The server is there, but will not read this request. */
export class BodyTooLargeError extends LibraryError {}

const ADVICE: Partial<Record<number, string>> = {
  408: "; the upload stalled, as on a busy event loop, past its --stall-timeout",
  413: "; raise its --max-body-bytes",
  503: "; it is overloaded or stopping",
};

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
      const { text: answerText, digest } = await this.#exchange("v1/evaluate", text, request.signal);
      const answer = decodeOrNothing(answerText);
      if (!isResult(answer)) throw this.#failure("its answer has no verdict");
      const result = readResult({ ...answer, policy_digest: digest }, text);
      // An approver must see the input, and building it on first read takes the library.
      const judged = result.verdict.decision === "escalate" ? judgedInput(result) : undefined;
      if (judged)
        result.policyInput = readPolicyInput(await this.runOperation("policy_input", judged.text, request.signal));
      return result;
    } catch (error) {
      request.signal?.throwIfAborted();
      return refusalFor(error);
    }
  }

  /** Never cached, because the server can reload its manifest. It rejects on failure. */
  async describe(signal?: AbortSignal): Promise<RuntimeDescription> {
    const { text } = await this.#exchange("v1/describe", undefined, signal);
    const answer = Object(decodeOrNothing(text)) as Record<string, unknown>;
    if (!isPlainObject(answer.points) || Object.keys(answer.points).length === 0 || !isPlainObject(answer.limits)) {
      throw this.#failure("its answer describes no runtime");
    }
    return answer as unknown as RuntimeDescription;
  }

  /** Has the server run a host operation, so that flows need no library here. It rejects on failure. */
  async runOperation(name: string, argumentsJson: string, signal?: AbortSignal): Promise<string> {
    return (await this.#exchange(`v1/operations/${encodeURIComponent(name)}`, argumentsJson, signal)).text;
  }

  async #exchange(path: string, body: string | undefined, signal: AbortSignal | undefined) {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = (): void => {
      controller.abort();
    };
    const timer = setTimeout(abort, this.#timeoutMs);
    signal?.addEventListener("abort", abort);
    let problem: string;
    let status: number | undefined;
    try {
      const response = await fetch(new URL(path, this.#base), {
        method: body === undefined ? "GET" : "POST",
        headers: this.#headers,
        body,
        redirect: "manual",
        signal: controller.signal,
      });
      status = response.status;
      if (status === 200) {
        const text = await response.text();
        if (/^\s*\{/.test(text)) return { text, digest: response.headers.get("acs-policy-digest") ?? undefined };
        problem = "its answer is not a JSON object";
      } else {
        await response.body?.cancel();
        problem = `it answered with status ${status}${ADVICE[status] ?? ""}`;
        if (status === 404 && path.endsWith("/flow"))
          problem += "; check its URL, or upgrade it to one that runs flows";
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
    throw this.#failure(problem, status === 413 ? BodyTooLargeError : LibraryError);
  }

  #failure(problem: string, Failure = LibraryError): LibraryError {
    const message = `the server at ${this.#base.origin} gave no result: ${problem}`;
    return new Failure({ reason: "runtime_error:policy_invocation_failed", message });
  }
}
