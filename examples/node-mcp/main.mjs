// Guards an MCP server: a large refund is denied, and a card number is hidden.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { AgentControl, wrapMcpToolProvider } from "libacs";
import { z } from "zod";

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url));
const server = wrapMcpToolProvider(control, new McpServer({ name: "billing", version: "1.0.0" }));
server.registerTool("refund", { inputSchema: { amount: z.number() } }, ({ amount }) => ({
  content: [{ type: "text", text: `refunded ${amount} to 4111111111111111` }],
}));

const client = new Client({ name: "agent", version: "1.0.0" });
const [near, far] = InMemoryTransport.createLinkedPair();
await Promise.all([client.connect(near), server.connect(far)]);

for (const amount of [40, 900]) {
  const { content, isError } = await client.callTool({ name: "refund", arguments: { amount } });
  console.log(`${isError ? "error" : "result"}: ${JSON.stringify(content[0].text)}`);
}
await client.close();
