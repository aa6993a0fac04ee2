from shop import REQUEST, get_order, send_mail
from smolagents import OpenAIModel, ToolCallingAgent, tool

agent = ToolCallingAgent([tool(get_order), tool(send_mail)], OpenAIModel("gpt-4o"))
print(agent.run(REQUEST))
