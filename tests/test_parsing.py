"""JSON and YAML from users."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orzoo import InputError
from orzoo.utils.parsing import parse_json, parse_yaml

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(9))


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_json, '{"a": 1,\n"b": NaN}', "f, line 2: bad JSON at column 6: NaN"),
        (parse_json, '{"a": 1, "b": 2, "b": 3}', "f: the key 'b' is given twice"),
        (parse_json, "[" * 100_000, "f: the JSON is nested too deeply"),
        (parse_json, "9" * 5000, "too long a number"),
        (parse_yaml, "a: 1\nA: 2", "f, line 2: not valid YAML: the key 'a' is given twice"),
        (parse_yaml, "a:\n\tb: 1\n    c: 2", "f, line 3: .* indent with spaces alone"),
        (parse_yaml, "a: [1", "f, line 1: not valid YAML"),
        (parse_yaml, "a: !!python/name:os.getcwd", "f, line 1: not valid YAML"),
        (parse_yaml, "a: 2026-13-01", "f: the YAML .* has a bad value"),
        (parse_yaml, "a: !!bool maybe", "f: the YAML .* has a bad value"),
        (parse_yaml, "- " * 5000, "f: the YAML is nested too deeply"),
        (parse_yaml, "a" * 100_001, "over the limit of 100,000 characters"),
        (parse_yaml, LAUGHS, "f, line 5: .* more aliases than the limit of 30"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_refusal_names_the_cause_and_the_place(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "f")


def test_one_line_of_a_file_is_refused_by_its_number():
    with pytest.raises(InputError, match="f, line 7: bad JSON at column 2"):
        parse_json("{,", "f", line=7)


def test_tabs_aliases_and_the_end_of_a_dos_file_are_fine():
    assert parse_yaml("a: &x\n\t- 1\nb:\xa0*x\n", "f") == {"a": [1], "b": [1]}
    assert parse_json('{"NaN": "NaN"}\n', "f") == {"NaN": "NaN"}


@settings(max_examples=200)
@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
@given(text=st.text('a1.-:,&*!<?[]{}"\\ \n\t\x00', max_size=12))
def test_any_text_gives_a_value_or_one_line(parse, text):
    try:
        parse(text, "f")
    except InputError as error:
        message = str(error)
        assert message.startswith(("f: ", "f, line "))
        assert "\n" not in message
