from langchain.agents import create_agent
from shop import REQUEST, ROLE, get_order, send_mail

graph = create_agent("openai:gpt-5", [get_order, send_mail], system_prompt=ROLE)
print(graph.invoke({"messages": [("user", REQUEST)]})["messages"][-1].text)
