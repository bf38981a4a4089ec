// Guards two tools, and shows an allow, a transform, a deny and an approved escalation.
import { AgentControl, AgentControlBlockedError, ApprovalResolution } from "libacs";

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url), {
  // A real resolver would ask a person.
  approvalResolver(point, result) {
    console.log(`approving: ${result.verdict.reason}`);
    return ApprovalResolution.allow(result.actionIdentity);
  },
});

const sendEmail = control.protectTool("send_email", ({ to, body }) => `sent to ${to}: ${body}`);
const refund = control.protectTool("refund", ({ amount }) => `refunded ${amount}`);

console.log((await sendEmail({ to: "kim@example.com", body: "Your order has shipped" })).value);
console.log((await sendEmail({ to: "kim@example.com", body: "Your code is TRACK-123" })).value);

try {
  await sendEmail({ to: "lee@example.net", body: "Hello" });
} catch (error) {
  if (!(error instanceof AgentControlBlockedError)) throw error;
  console.log(`blocked: ${error.result.verdict.reason}`);
}

console.log((await refund({ amount: 500 })).value);
