"""Uses the official `openai` and `anthropic` clients against the proxy. Any failure ends it.

The model calls `lookup` when it is offered, and otherwise repeats what it reads.
"""

import json

import anthropic
import openai
import pydantic

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
HELLO = [{"role": "user", "content": "hello"}]


class Place(pydantic.BaseModel):
    city: str


def raised(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def chat_completions(client):
    chat = client.chat.completions
    reply = chat.create(model="m", messages=HELLO)
    assert reply.choices[0].message.content == "hello" and reply.usage.total_tokens == 2
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    with chat.stream(model="m", messages=HELLO, tools=tools) as stream:
        streamed = stream.get_final_completion()
    for choice in (
        chat.create(model="m", messages=HELLO, tools=tools).choices[0],
        *streamed.choices,
    ):
        (call,) = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        assert json.loads(call.function.arguments) == {"city": "Rome"}
        result = {"role": "tool", "tool_call_id": call.id, "content": "sunny"}
        chunks = chat.create(
            model="m", messages=[*HELLO, choice.message, result], tools=tools, stream=True
        )
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "sunny"
    asked = [{"role": "user", "content": '{"city": "Oslo"}'}]
    parsed = chat.parse(model="m", messages=asked, response_format=Place).choices[0].message.parsed
    assert parsed == Place(city="Oslo")
    raised(openai.BadRequestError, lambda: chat.create(model="m", messages=[]))


def responses(client):
    assert client.responses.create(model="m", input="hello").output_text == "hello"
    tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
    with client.responses.stream(model="m", input="hello", tools=tools) as stream:
        streamed = stream.get_final_response()
    for reply in (client.responses.create(model="m", input="hello", tools=tools), streamed):
        (call,) = reply.output
        assert (call.name, json.loads(call.arguments)) == ("lookup", {"city": "Rome"})
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}
        events = client.responses.create(
            model="m", input=[result], tools=tools, previous_response_id=reply.id, stream=True
        )
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == "sunny"
    parsed = client.responses.parse(model="m", input='{"city": "Oslo"}', text_format=Place)
    assert parsed.output_parsed == Place(city="Oslo")
    raised(
        openai.APIStatusError,
        lambda: client.responses.create(model="m", input="a", previous_response_id="resp_999"),
    )


def messages(client):
    settings = {"model": "m", "max_tokens": 50}
    assert client.messages.create(messages=HELLO, **settings).content[0].text == "hello"
    settings["tools"] = [{"name": "lookup", "input_schema": SCHEMA}]
    with client.messages.stream(messages=HELLO, **settings) as stream:
        streamed = stream.get_final_message()
    for reply in (client.messages.create(messages=HELLO, **settings), streamed):
        (call,) = reply.content
        assert (reply.stop_reason, call.input) == ("tool_use", {"city": "Rome"})
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}
        turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        with client.messages.stream(messages=[*HELLO, *turns], **settings) as stream:
            assert "".join(stream.text_stream) == "sunny"
    raised(anthropic.BadRequestError, lambda: client.messages.create(messages=[], **settings))


def errors():
    stranger = openai.OpenAI(api_key="guessed")
    raised(openai.AuthenticationError, lambda: stranger.responses.create(model="m", input="a"))
    raised(openai.NotFoundError, lambda: openai.OpenAI().embeddings.create(model="m", input="a"))
    other = anthropic.Anthropic(api_key="guessed").messages
    raised(
        anthropic.AuthenticationError, lambda: other.create(model="m", max_tokens=1, messages=HELLO)
    )


if __name__ == "__main__":
    chat_completions(openai.OpenAI())
    responses(openai.OpenAI())
    messages(anthropic.Anthropic())
    errors()
    print("all as expected")
