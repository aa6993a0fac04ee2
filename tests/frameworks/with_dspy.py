import dspy
from shop import REQUEST, get_order, send_mail

dspy.configure(lm=dspy.LM("openai/gpt-4o"))
print(dspy.ReAct("question -> answer", [get_order, send_mail])(question=REQUEST).answer)
