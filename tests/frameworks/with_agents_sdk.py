from agents import Agent, Runner, function_tool
from shop import REQUEST, ROLE, get_order, send_mail

tools = [function_tool(get_order), function_tool(send_mail)]
print(Runner.run_sync(Agent(name="clerk", instructions=ROLE, tools=tools), REQUEST).final_output)
