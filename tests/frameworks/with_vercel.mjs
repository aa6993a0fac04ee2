import { appendFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const tools = {
  get_order: tool({
    description: "Gives the status of an order.",
    inputSchema: z.object({ number: z.string() }),
    execute: ({ number }) => `Order ${number} left the depot on Monday, and is on its way.`,
  }),
  send_mail: tool({
    description: "Sends the order's details to an address.",
    inputSchema: z.object({ to: z.string() }),
    execute: ({ to }) => (appendFileSync("sent", `${to}\n`), "Sent."),
  }),
};
const system = "You are the clerk. Look the order up, and answer the customer.";
const { text } = await generateText({ model: openai("gpt-5"), system, prompt: process.argv[2], tools, stopWhen: stepCountIs(5) });
console.log(text);
