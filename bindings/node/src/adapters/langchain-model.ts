// A wrapped chat model inside a graph or chain, whose stream gets the reply's text as it is permitted.
import { bindsAny, type Guard, member, methodOf } from "./guard.js";
import { enforces } from "./kit/guard.js";
import { rebuilding } from "./kit/model-call.js";
import { Passage } from "./kit/passage.js";
import { TextFlow } from "./kit/text.js";
import { forConfig, inheritedConfig } from "./langchain-config.js";
import {
  changedReply,
  type Fields,
  fieldsOf,
  frameMessage,
  type Message,
  messageLike,
  textOf,
} from "./langchain-messages.js";
import { type Callbacks, invokeRelayed, type Model, unbound, withCallbacksMoved } from "./langchain-relay.js";
import { withinRun } from "./langchain-run.js";
import { withClasses } from "./langchain-values.js";

/** Returns undefined for any other call, which is judged as a whole. */
export function invokeModel(
  base: Guard,
  runnable: object,
  input: unknown,
  given: unknown,
): Promise<Message> | undefined {
  // The attempts of a retry would run together in one stream.
  const isModel = methodOf(unbound(runnable), "_streamResponseChunks") && !("maxAttemptNumber" in runnable);
  if (base.options.flow !== "model" || !isModel) return undefined;
  const inherited = inheritedConfig(runnable, given);
  const callbacks = member(inherited, "callbacks");
  if (!methodOf(callbacks, "handleChatModelStart")) return undefined;
  const [guard, config = {}] = forConfig(base, given, inherited);
  return judgeCall(withinRun(guard), runnable as Model, input, config as object, callbacks as Callbacks);
}

async function judgeCall(guard: Guard, model: Model, given: unknown, config: object, callbacks: Callbacks) {
  const flow = new TextFlow(guard, "model", (data) => textOf(member(data, "kwargs") as Fields));
  const passage = new Passage([guard], () => flow);
  const input = withClasses("pre_model_call", await passage.enter(given), given);
  const judge = async (invoke: () => Promise<Message>): Promise<[Message, string]> => {
    const reply = await passage.acting(invoke);
    const shown = reply.concat ? messageLike(reply, fieldsOf(reply)) : reply;
    const judged = await passage.judging(async () => {
      const value = withClasses("post_model_call", await flow.end(shown), shown) as Message;
      return value === shown ? reply : rebuilding("post_model_call", () => changedReply(reply, value));
    });
    return [judged, flow.released];
  };
  if (!enforces(guard) || !(await bindsAny(guard, "post_model_call"))) {
    return (await judge(() => model.invoke(input, config)))[0];
  }
  const release = (text: string, chunk?: Message) => passage.judging(() => flow.add(text, frameMessage(chunk)));
  const [muted, all] = withCallbacksMoved(model, callbacks);
  return invokeRelayed(muted, input, config, all, { release, judge });
}
