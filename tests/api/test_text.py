"""Bytes become the text that was saved, however short or odd that is."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassnet._support.text import decode


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=12))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_any_text_comes_back(encoding, text):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("text", ["a©", "°C", "§", "größe,1\n", "1,2\n" * 50_000 + "é"], ids=len)
def test_a_lone_symbol(text, encoding):
    assert decode(text.encode(encoding)) == text
