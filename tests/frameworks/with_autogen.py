"""By default, the clerk's result goes to the mailer as it is, and the clerk never reads it."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from shop import REQUEST, ROLE, get_order, send_mail

model = OpenAIChatCompletionClient(model="gpt-4o")
clerk = AssistantAgent("clerk", model, tools=[get_order], system_message=ROLE)
mailer = AssistantAgent("mailer", model, tools=[send_mail], system_message="You are the mailer.")
team = RoundRobinGroupChat([clerk, mailer], max_turns=2)
print(asyncio.run(team.run(task=REQUEST)).messages[-1].to_text())
