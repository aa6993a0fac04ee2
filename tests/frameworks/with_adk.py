import asyncio

from google.adk import Agent
from google.adk.runners import InMemoryRunner
from shop import REQUEST, ROLE, get_order, send_mail

tools = [get_order, send_mail]
agent = Agent(name="clerk", model="gemini-2.5-flash", instruction=ROLE, tools=tools)
events = asyncio.run(InMemoryRunner(agent=agent).run_debug(REQUEST, quiet=True))
print(events[-1].content.parts[0].text)
