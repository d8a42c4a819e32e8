"""Loading a model's template, and rendering published ones, against transformers."""

import json
from pathlib import Path

import pytest

from tests.services.text.jinja.renderers import CONFIG, Transformers
from tests.support import paths
from tests.support.published import published_file
from tests.support.text_models import DEFAULT_MODEL

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "forecast",
            "description": 'The weather, as "°C" <b>& more</b>.',
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": " A name. ", "enum": ["Åre"]},
                    "days": {"type": ["integer", "number"], "description": "", "maximum": 1e2},
                    "units": {"type": "object", "additionalProperties": {"type": "boolean"}},
                },
                "required": ["city"],
            },
        },
    },
    {
        "type": "function",
        "function": {"name": "now", "description": "", "parameters": {"properties": {}}},
    },
]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(arguments, call_id="call00001"):
    function = {"name": "forecast", "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


ASK = say("user", " Is it cold in Åre? 😀\r\n{{ not a tag }} ")
RESULT = say("tool", '{"celsius": -3.5}', tool_call_id="call00001")
CONVERSATIONS = [
    [ASK],
    [say("system", "Be brief. /no_think"), ASK],
    [say("system", "Only this.")],
    [ASK, say("assistant", "Yes."), say("user", "")],
    [ASK, ASK],
    [ASK, say("assistant", "<think>\nIt is north.\n</think>\n\nYes.")],
    [ASK, say("assistant", "<think>North.</think>Yes."), ASK],
    [ASK, say("assistant", "Yes.", reasoning_content="\nIt is north.\n")],
    [ASK, say("assistant", "Yes.", reasoning="North.", tool_calls=None)],
    [ASK, say("assistant", "", tool_calls=[call({"city": "Åre", "days": 2})]), RESULT],
    [ASK, say("assistant", None, tool_calls=[call('{"city": "Åre"}')]), RESULT, ASK],
    [ASK, say("assistant", "Two.", tool_calls=[call({}), call({}, "short")]), RESULT, RESULT],
    [say("user", [{"type": "text", "text": "In parts."}])],
    [say("narrator", "An unknown role.")],
]
OPTIONS = [
    {"add_generation_prompt": prompt, **tools, **thinking}
    for prompt in [True, False]
    for tools in [{}, {"tools": TOOLS}, {"tools": []}]
    for thinking in [{}, {"enable_thinking": True}, {"enable_thinking": False}]
]
PUBLISHED = sorted((paths.PUBLISHER_DATA / "chat-templates").glob("*.jinja")) or [
    pytest.param(Path("absent"), marks=pytest.mark.skip(reason="no publishers' chat templates"))
]


def assert_agree_on_conversations(render_actual, render_expected):
    rendered = 0
    for messages in CONVERSATIONS:
        for options in OPTIONS:
            variables = {"messages": messages, **options}
            actual, expected = render_actual(variables), render_expected(variables)
            # Some templates print the date, which may have turned.
            if actual.text != expected.text:
                actual = render_actual(variables)
            assert actual.text == expected.text, (variables, actual.error, expected.error)
            if expected.code == "TemplateError":  # From raise_exception().
                assert expected.error in actual.error
            rendered += actual.text is not None
    assert rendered > len(CONVERSATIONS)


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_published_template(lockstep, reference, path, line_end):
    source = path.read_text("utf-8").replace("\n", line_end)
    assert_agree_on_conversations(
        lambda variables: lockstep.render(source, variables),
        lambda variables: reference.render(source, variables),
    )


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_long_conversation(lockstep, reference, path):
    source = path.read_text("utf-8")
    messages = [say(["user", "assistant"][i % 2], f"{i} " + "wörd " * 200) for i in range(4001)]
    variables = {"messages": messages, "tools": TOOLS}
    expected = reference.render(source, variables)
    assert len(expected.text) > 4_000_000
    actual = lockstep.render(source, variables)
    assert actual.error == ""
    assert actual.text[1000:] == expected.text[1000:]  # The start may hold the date.


def test_default_model(lockstep, tmp_path):
    names = ["tokenizer_config.json", "special_tokens_map.json"]
    files = {name: published_file(DEFAULT_MODEL, name).read_text("utf-8") for name in names}
    reference = Transformers(tmp_path, files)
    assert_agree_on_conversations(
        lambda variables: lockstep.render_files(files, variables),
        lambda variables: reference.render(None, variables),
    )


def config(**keys):
    return {"tokenizer_config.json": json.dumps(keys)}


def named(*names):
    return [{"name": name, "template": f"the {name} template"} for name in names]


TOKENS = "{{ [bos_token, eos_token, pad_token, image_token, add_bos_token] }}"
TOKEN_MAP = {"special_tokens_map.json": json.dumps({"eos_token": {"content": "<map>"}})}
LAYOUTS = {
    "key": config(chat_template="key"),
    "file over key": {**config(chat_template="key"), "chat_template.jinja": "file"},
    "named": config(chat_template=named("rag", "tool_use", "default")),
    "named without tools": config(chat_template=named("default")),
    "token forms": config(
        chat_template=TOKENS,
        bos_token="<s>",
        eos_token={"__type": "AddedToken", "content": "</s>"},
        pad_token=None,
        add_bos_token=True,
        extra_special_tokens={"image_token": "<image>"},
    ),
    "token map": {**config(chat_template=TOKENS, eos_token="</s>"), **TOKEN_MAP},
    "token map beside a newer config": {
        **config(chat_template=TOKENS, eos_token="</s>", added_tokens_decoder={}),
        **TOKEN_MAP,
    },
    "messages": config(chat_template="{{ messages }}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_loads_as_transformers_does(lockstep, tmp_path, layout):
    reference = Transformers(tmp_path, LAYOUTS[layout])
    messages = [message for conversation in CONVERSATIONS for message in conversation]
    for variables in [{}, {"tools": []}, {"tools": None, "bos_token": "b"}, {"messages": messages}]:
        expected = reference.render(None, variables)
        assert expected.text is not None, expected.error
        assert lockstep.render_files(LAYOUTS[layout], variables) == expected


@pytest.mark.parametrize(
    ("files", "variables", "code", "message"),
    [
        ({}, {}, "NOT_FOUND", "no chat template"),
        (config(chat_template=None), {}, "NOT_FOUND", "no chat template"),
        (
            {"tokenizer_config.json": "{"},
            {},
            "INVALID_ARGUMENT",
            "tokenizer_config.json: not valid",
        ),
        (config(chat_template=1), {}, "INVALID_ARGUMENT", "`chat_template` must be"),
        (config(chat_template=[{"name": "a"}]), {}, "INVALID_ARGUMENT", "`chat_template` must be"),
        (config(chat_template="a", eos_token=2), {}, "INVALID_ARGUMENT", "`eos_token` must be"),
        ({"chat_template.jinja": "\n{{"}, {}, "INVALID_ARGUMENT", "chat_template.jinja: line 2"),
        (config(chat_template=named("tool_use")), {}, "INVALID_ARGUMENT", "requests with tools"),
        (config(chat_template="a"), {"messages": []}, "INVALID_ARGUMENT", "at least one message"),
        (config(chat_template="a"), {"messages": [1]}, "INVALID_ARGUMENT", "object in `messages`"),
    ],
)
def test_bad_input(lockstep, files, variables, code, message):
    outcome = lockstep.render_files(files, variables)
    assert outcome.code == code
    assert message in outcome.error


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_a_request_with_tools_renders_as_its_variables_do(path, lockstep, reference):
    source = path.read_text("utf-8")
    calls = [call({"days": 2, "city": "Åre"})]
    variables = {
        "messages": [
            ASK,
            say("assistant", "", reasoning_content="North.", tool_calls=calls),
            RESULT,
        ],
        "tools": TOOLS[:1],
        "enable_thinking": False,
        "date_string": "1 May 2030",
    }
    files = {**CONFIG, "chat_template.jinja": source}
    actual = lockstep.render_files(files, variables, as_request=True)
    expected = reference.render(source, {**variables, "add_generation_prompt": True})
    assert actual.text == expected.text, (actual.error, expected.error)
    assert expected.text or expected.code == "TemplateError"  # One has no role for a tool.
