from shop import REQUEST, get_order, send_mail
from smolagents import CodeAgent, OpenAIModel, tool

print(CodeAgent([tool(get_order), tool(send_mail)], OpenAIModel("gpt-4o")).run(REQUEST))
