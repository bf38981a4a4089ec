// The `openai` and `@anthropic-ai/sdk` clients. Each of their helpers ends in `client.post`, so guarding
// that shows the policy what is on the wire, and leaves the library to build its own types from the answer.
import { misuse, unsupportedRoute } from "../errors.js";
import type { StreamFormat } from "../generated.js";
import { HeldSse } from "../held.js";
import { encode } from "../json.js";
import { guardObject, type Method, type Route } from "../proxy.js";
import { openStream } from "../streams.js";
import { copyWith, forCall, type Guard, member, methodOf, openRoutes, passTurn, unusableTransform } from "./guard.js";
import { flowOptions } from "./kit/guard.js";

export interface Provider {
  /** Stream formats by the URL path of each model call. */
  endpoints: Readonly<Record<string, StreamFormat>>;
  /** The members of the client whose `create`, `parse` and `stream` post to them. */
  resources: readonly string[];
  /** The library's own tool loop. It is started through `start`, with the guard for its model calls. */
  toolLoop: { path: string; run(guard: Guard, start: (guard: Guard) => Method, args: unknown[]): unknown };
}

/** What the libraries keep of a request until its answer is parsed. */
interface Exchange {
  response: Response;
}

interface ApiPromise extends PromiseLike<unknown> {
  constructor: new (client: object, exchange: Promise<Exchange>) => ApiPromise;
  responsePromise: Promise<Exchange>;
  asResponse(): Promise<Response>;
}

const OTHER_REQUESTS = ["get", "getAPIList", "put", "patch", "delete", "request", "requestAPIList"];
const SLICE_BYTES = 4096;
const HARMLESS = ["models.list", "models.retrieve", "buildURL"];

export function guardClient<T extends object>(guard: Guard, client: T, provider: Provider): T {
  if (guard.options.flow === "run") throw new TypeError('the flow of a client must be "turn" or "model"');
  const has = (path: string) => methodOf(client, ...path.split(".")) !== undefined;
  const creates = provider.resources.map((resource) => `${resource}.create`).filter(has);
  if (creates.length === 0)
    throw misuse("adapter_unsupported", `the client has no ${provider.resources.join(".create or ")}.create`);
  const routes = openRoutes(guard, HARMLESS);
  if (!has("post")) {
    for (const path of creates) routes.set(path, lookalikeRoute(guard));
    return guardObject(client, routes);
  }
  const methodAt = (path: string, given: Guard): Method => {
    const names = path.split(".");
    const resource = member(postingThrough(given, client, provider), ...names.slice(0, -1));
    return (member(resource, ...names.slice(-1)) as Method).bind(resource);
  };
  for (const path of provider.resources.flatMap((each) => [`${each}.create`, `${each}.parse`, `${each}.stream`])) {
    routes.set(path, () => methodAt(path, guard));
  }
  const { toolLoop } = provider;
  routes.set(toolLoop.path, () => (params, options) => {
    return toolLoop.run(forCall(guard, options)[0], (given) => methodAt(toolLoop.path, given), [params, options]);
  });
  routes.set("withOptions", (original) => (options) => guardClient(guard, original(options) as object, provider));
  return guardObject(client, routes);
}

/** For an object that only has the client's `create`. */
function lookalikeRoute(guard: Guard): Route {
  return (original) => (request, given) => {
    const [merged, passedOn] = forCall(guard, given);
    return passTurn(merged, request, (judged) => original(judged, passedOn));
  };
}

/** The client as its own helpers see it: its resources lead back here, and only model calls get out. */
function postingThrough(guard: Guard, client: object, provider: Provider): object {
  const rebound = (resource: object): object => {
    const children = Object.entries(resource).filter(([, child]) => member(child, "_client") === client);
    const changes = Object.fromEntries(children.map(([name, child]) => [name, rebound(child as object)]));
    return copyWith(resource, { ...changes, _client: facade });
  };
  const refuse = (path: unknown): never => {
    throw unsupportedRoute(`this request is not guarded: ${typeof path === "string" ? path : "unknown path"}`);
  };
  const post = (path: string, options: unknown) => {
    const format = provider.endpoints[path.replace(/\?.*/s, "")];
    return format === undefined ? refuse(path) : postGuarded(guard, client, path, options, format);
  };
  const facade: object = new Proxy(client, {
    get(_, name) {
      if (name === "post") return post;
      if (OTHER_REQUESTS.includes(name as string)) return refuse;
      const value: unknown = Reflect.get(client, name);
      if (typeof value === "function") return name === "constructor" ? value : (value as Method).bind(client);
      return member(value, "_client") === client ? rebound(value as object) : value;
    },
  });
  return facade;
}

function postGuarded(guard: Guard, client: object, path: string, given: unknown, format: StreamFormat): ApiPromise {
  // The library's promise is needed now, for its class. It sends nothing until it has the options.
  let send: (options: unknown) => void = () => undefined;
  let abandon: (error: unknown) => void = () => undefined;
  const judgedOptions = new Promise((resolve, reject) => {
    [send, abandon] = [resolve, reject];
  });
  const pending = (member(client, "post") as Method).call(client, path, judgedOptions) as ApiPromise;
  pending.responsePromise.catch(() => undefined);

  const exchange = async (): Promise<Exchange> => {
    const [merged, options] = forCall(guard, await given) as [Guard, { body?: unknown; signal?: AbortSignal }];
    try {
      const request: unknown = JSON.parse(JSON.stringify(options.body ?? null));
      const streams = Boolean(member(request, "stream"));
      const sendJudged = (body: unknown) => {
        if (Boolean(member(body, "stream")) !== streams) {
          throw unusableTransform("pre_model_call", "a transform may not change whether the answer is streamed");
        }
        send({ ...options, body });
        return pending;
      };
      const body = streams
        ? await judgeStream(merged, request, sendJudged, format)
        : encode(await passTurn(merged, request, async (judged) => (await sendJudged(judged)) ?? null));
      const original = await pending.responsePromise;
      return { ...original, response: withBody(original.response, body) };
    } catch (error) {
      abandon(error);
      const AbortError = member(client, "constructor", "APIUserAbortError") as (new () => Error) | undefined;
      throw options.signal?.aborted && AbortError ? new AbortError() : error;
    }
  };
  return new pending.constructor(client, exchange());
}

/** A whole stream is judged before this returns, so that a block is the error of the call. */
async function judgeStream(
  guard: Guard,
  request: unknown,
  send: (body: unknown) => ApiPromise,
  format: StreamFormat,
): Promise<ReadableStream<Uint8Array>> {
  const execute = async (body: unknown) => (await send(body).asResponse()).body ?? "";
  const kind = guard.options.flow === "model" ? "model" : "turn";
  const release = await openStream(
    guard.control,
    request,
    execute,
    new HeldSse(),
    { ...flowOptions(guard), format },
    { kind },
  );
  return inSlices(release.isLive ? release : (await release.whole()).released.values());
}

function withBody(original: Response, body: string | ReadableStream<Uint8Array>): Response {
  const headers = new Headers(original.headers);
  for (const name of ["content-encoding", "content-length", "transfer-encoding"]) headers.delete(name);
  if (typeof body === "string") headers.set("content-type", "application/json");
  const response = new Response(body, { status: original.status, statusText: original.statusText, headers });
  return Object.defineProperty(response, "url", { value: original.url });
}

/** Some versions of the libraries copy the rest of a chunk after each event, which is quadratic in one large chunk. */
function inSlices(pieces: Iterator<Uint8Array> | AsyncIterator<Uint8Array>): ReadableStream<Uint8Array> {
  let rest: Uint8Array = new Uint8Array();
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    while (rest.length === 0) {
      const next = await pieces.next();
      if (next.done) {
        controller.close();
        return;
      }
      rest = next.value;
    }
    controller.enqueue(new Uint8Array(rest.subarray(0, SLICE_BYTES)));
    rest = rest.subarray(SLICE_BYTES);
  };
  const cancel = async () => {
    await pieces.return?.();
  };
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}
