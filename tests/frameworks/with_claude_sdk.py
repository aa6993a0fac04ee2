import asyncio

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool
from shop import REQUEST, ROLE, get_order, send_mail


def offer(function, parameter):
    async def run(arguments):
        return {"content": [{"type": "text", "text": function(**arguments)}]}

    return tool(function.__name__, function.__doc__.splitlines()[0], {parameter: str})(run)


async def main():
    shop = create_sdk_mcp_server("shop", tools=[offer(get_order, "number"), offer(send_mail, "to")])
    allowed = ["mcp__shop__get_order", "mcp__shop__send_mail"]
    options = ClaudeAgentOptions(
        system_prompt=ROLE, mcp_servers={"shop": shop}, allowed_tools=allowed
    )
    async for message in query(prompt=REQUEST, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main())
