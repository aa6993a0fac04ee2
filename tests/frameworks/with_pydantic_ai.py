from pydantic_ai import Agent
from shop import REQUEST, ROLE, get_order, send_mail

agent = Agent("openai:gpt-5", instructions=ROLE, tools=[get_order, send_mail])
print(agent.run_sync(REQUEST).output)
