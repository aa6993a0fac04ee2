from crewai import Agent, Crew, Task
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tools import tool
from shop import REQUEST, ROLE, get_order, send_mail

policy = StringKnowledgeSource(content="Parcels arrive within three days of leaving the depot.")
tools = [tool("get_order")(get_order), tool("send_mail")(send_mail)]
clerk = Agent(role="clerk", goal="Answer the customer.", backstory=ROLE, tools=tools)
task = Task(description=REQUEST, expected_output="One sentence.", agent=clerk)
print(Crew(agents=[clerk], tasks=[task], knowledge_sources=[policy]).kickoff().raw)
