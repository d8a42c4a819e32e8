"""Messages, stop strings, reasoning and tool calls over HTTP, with answers that a puppet gives."""

import json

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.cluster import router, wait_until
from tests.support.http_clients import openai_client, post
from tests.support.puppet import puppet_worker
from tests.support.text_models import AGENT_TEMPLATE

HELLO = [{"role": "user", "content": "Hi"}]
# Its keys are not in alphabetical order, which the model must see.
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Looks outside.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}
OSLO, ROME = {"city": "Oslo"}, {"city": 'Róm"a'}


def hermes(arguments):
    return f"<tool_call>\n{json.dumps({'name': 'weather', 'arguments': arguments})}\n</tool_call>"


def llama(arguments):
    return json.dumps({"name": "weather", "parameters": arguments})


@pytest.fixture(scope="module")
def puppet():
    with puppet_worker("{{ greeting }}" + AGENT_TEMPLATE) as puppet:
        yield puppet


@pytest.fixture(scope="module")
def server(puppet):
    with router([puppet.address]) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with openai_client(server, strict=True) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    """Gives the completion, which for a stream the client's own helper has put together."""

    def whole(**fields):
        return client.chat.completions.create(**{"model": "puppet", "messages": HELLO} | fields)

    def streamed(**fields):
        state = ChatCompletionStreamState()
        for chunk in whole(**fields, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    return whole if request.param == "whole" else streamed


def calls(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]


@pytest.mark.parametrize(
    ("said", "fields", "text", "reason"),
    [
        ("Go STOP on", {"stop": ["STOP"]}, "Go ", "stop"),
        ("ST STO STOP", {"stop": "STOP"}, "ST STO ", "stop"),
        ("The END!", {"stop": ["END!"], "max_tokens": 6}, "The EN", "length"),
        ("The END", {"stop": ["END!", "never"]}, "The END", "stop"),
        ('€ "\n\n\x00😀', {}, '€ "\n\n\x00😀', "stop"),
    ],
)
def test_stop_strings_are_held_back_and_flushed(server, puppet, chat, said, fields, text, reason):
    puppet.say(said)
    (choice,) = chat(**fields).choices
    assert (choice.message.role, choice.message.content) == ("assistant", text)
    assert choice.finish_reason == reason
    body = {"prompt": "Hi", "stream": True} | fields
    *events, _ = post(server, "/v1/completions", body).events()
    assert "".join(event["choices"][0]["text"] for event in events) == text
    assert events[-1]["choices"][0]["finish_reason"] == reason


def test_reasoning_comes_apart_or_not_at_all(puppet, chat):
    puppet.say("<think>Hmm.</think>Hello")
    answer = chat()
    message = answer.choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm.", "Hello")
    assert answer.usage.completion_tokens_details.reasoning_tokens == 4
    assert answer.usage.completion_tokens == 12
    message = chat(extra_body={"include_reasoning": False}).choices[0].message
    assert (message.model_extra, message.content) == ({}, "Hello")


def test_no_reasoning_effort_turns_thinking_off(puppet, chat):
    puppet.say("Hello")
    chat(reasoning_effort="none", messages=[HELLO[0] | {"prefix": False}])
    assert puppet.prompt().endswith("assistant: <think></think>")


def test_a_text_completion_keeps_its_thoughts(server, puppet):
    puppet.say("<think>Hm</think>Hi")
    answer = post(server, "/v1/completions", {"prompt": "Hi"}).json()
    assert answer["choices"][0]["text"] == "<think>Hm</think>Hi"


@pytest.mark.parametrize(
    ("said", "content", "arguments"),
    [
        (hermes(OSLO), "", [OSLO]),
        ("Let me look." + hermes(OSLO) + "\n" + hermes(ROME), "Let me look.", [OSLO, ROME]),
        ("<think>Hm.</think>" + hermes(ROME), "", [ROME]),
        (llama(ROME), "", [ROME]),
        ("<|python_tag|>" + llama(OSLO), "", [OSLO]),
    ],
)
def test_tool_calls_in_both_forms(puppet, chat, said, content, arguments):
    puppet.say(said)
    for choice in chat(tools=[WEATHER], tool_choice="auto", n=2).choices:
        assert (choice.message.content or "", choice.finish_reason) == (content, "tool_calls")
        assert calls(choice.message) == [("weather", one) for one in arguments]
        assert len({call.id for call in choice.message.tool_calls}) == len(arguments)


def test_tool_choice_none_and_one_call_at_a_time(puppet, chat):
    said = hermes(OSLO) + hermes(ROME)
    puppet.say(said)
    (choice,) = chat(tools=[WEATHER], parallel_tool_calls=False).choices
    assert (calls(choice.message), choice.finish_reason) == ([("weather", OSLO)], "tool_calls")
    for fields in ({"tool_choice": "none"}, {"tools": [WEATHER], "tool_choice": "none"}):
        (choice,) = chat(**fields).choices
        assert (choice.message.content, calls(choice.message)) == (said, [])
        assert ("Looks outside." in puppet.prompt()) == ("tools" in fields)


def test_an_answer_can_be_sent_back_with_the_tools_result(puppet, chat):
    puppet.say("<think>Hm.</think>" + hermes(OSLO))
    message = chat(tools=[WEATHER]).choices[0].message
    assert not message.content
    call_id = message.tool_calls[0].id
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": parts},
        message.model_dump(),
        {"role": "tool", "tool_call_id": call_id, "content": "Rain"},
    ]
    kwargs = {"greeting": "Hey!", "enable_thinking": False}
    chat(messages=messages, tools=[WEATHER], extra_body={"chat_template_kwargs": kwargs})
    assert puppet.prompt() == (
        f"Hey!<s>tool: {json.dumps(WEATHER)}\n"
        "system: Be brief.\n"
        "user: One\nTwo\n"
        "assistant: <think>Hm.</think>"
        '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>\n'
        f"tool {call_id}: Rain\n"
        "assistant: <think></think>"
    )


def test_bad_arguments_in_the_history_are_named_as_http_names_them(chat):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{"}}
    with pytest.raises(openai.BadRequestError, match=r"tool_calls\[0\]\.function\.arguments"):
        chat(messages=[*HELLO, {"role": "assistant", "tool_calls": [call]}])


def test_continuous_usage_is_right_before_the_end(puppet, client):
    puppet.say("Hello", end=False)
    cancels = puppet.cancels
    options = {"include_usage": True, "continuous_usage_stats": True}
    text = ""
    with client.chat.completions.create(
        model="puppet", messages=HELLO, stream=True, stream_options=options
    ) as stream:
        while text != "Hello":
            chunk = next(stream)
            text += chunk.choices[0].delta.content
            assert chunk.usage.prompt_tokens == len(puppet.requests[-1].prompt)
            assert chunk.usage.completion_tokens == len(text)
    wait_until(lambda: puppet.cancels > cancels, "closing the stream cancels the work")
