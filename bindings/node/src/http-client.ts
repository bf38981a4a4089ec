import { isPlainObject, typeName } from "./convert.js";
import { decode } from "./json.js";
import { LibraryError } from "./native.js";
import { refuseUnknown } from "./options.js";
import { encodeRequest, judgedInput, readPolicyInput, readResult, refusalFor, type WireResult } from "./results.js";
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

type Answer = Record<string, unknown>;

interface Reply {
  answer: Answer;
  text: string;
  digest: string | undefined;
}

const isResult = (answer: unknown): boolean =>
  isPlainObject(answer) && isPlainObject(answer.verdict) && DECISIONS.includes(answer.verdict.decision);
const isFailure = (error: unknown): boolean => isPlainObject(error) && /^runtime_error:\w+$/.test(String(error.reason));
const isAction =
  (...actions: unknown[]) =>
  (answer: Answer) =>
    actions.includes(answer.action);

/** Whatever stands in for a server can answer 200, and a flow would read a missing member as nothing to do. */
const ANSWERS: Partial<Record<string, (answer: Answer) => boolean>> = {
  policy_input: (answer) => isPlainObject(answer.policy_input),
  plan_flow: (answer) => Array.isArray(answer.skip),
  write_back: (answer) => Array.isArray(answer.edits) || isResult(answer.result),
  carry_labels: (answer) => isPlainObject(answer.ifc),
  approval_begin: isAction("ask", "block"),
  approval_check: isAction("proceed", "block", "suspend"),
  approval_resume: isAction("proceed", "block"),
  stream_assemble: (answer) => isPlainObject(answer.response) || isResult(answer.result),
  stream_synthesize: (answer) =>
    typeof answer.sse === "string" || Array.isArray(answer.events) || isResult(answer.result),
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
      const { answer, digest } = await this.#exchange("v1/evaluate", text, request.signal);
      if (!isResult(answer)) throw this.#failure("its answer has no verdict");
      const result = readResult({ ...(answer as unknown as WireResult), policy_digest: digest }, text);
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
    const { answer } = await this.#exchange("v1/describe", undefined, signal);
    if (!isPlainObject(answer.points) || Object.keys(answer.points).length === 0 || !isPlainObject(answer.limits)) {
      throw this.#failure("its answer describes no runtime");
    }
    return answer as unknown as RuntimeDescription;
  }

  /** Has the server run a host operation, so that flows need no library here. It rejects on failure. */
  async runOperation(name: string, argumentsJson: string, signal?: AbortSignal): Promise<string> {
    const { answer, text } = await this.#exchange(`v1/operations/${encodeURIComponent(name)}`, argumentsJson, signal);
    if (isFailure(answer.error) || ANSWERS[name]?.(answer) !== false) return text;
    throw this.#failure(`its answer is not one of ${name}`);
  }

  async #exchange(path: string, body: string | undefined, signal: AbortSignal | undefined): Promise<Reply> {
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
        const text = await response.text();
        const answer = decode(text);
        if (isPlainObject(answer))
          return { answer, text, digest: response.headers.get("acs-policy-digest") ?? undefined };
        problem = "its answer is not a JSON object";
      } else {
        await response.body?.cancel();
        problem = `it answered with status ${response.status}`;
        if (response.status === 408)
          problem += "; the upload stalled, as on a busy event loop, past its --stall-timeout";
        if (response.status === 413) problem += "; raise its --max-body-bytes";
        if (response.status === 503) problem += "; it is overloaded or stopping";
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
