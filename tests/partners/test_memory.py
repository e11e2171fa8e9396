"""Memory with the real embedding model, which hubrun fetches the first time."""

import pytest


@pytest.mark.network
def test_couch_finds_a_sofa_and_never_another_callers(desk):
    thoughts = {
        "ana": ["Renew the van's insurance in May", "The blue sofa arrives on Friday"],
        "ben": ["My couch is green"],
    }
    for name, texts in thoughts.items():
        for text in texts:
            desk.json("call", "capture_thought", f"content={text}", "--as", name)
    found = desk.json("call", "search_thoughts", "query=couch", "--as", "ana")["value"]
    assert found["by"] == "meaning and words", found
    assert [thought["text"] for thought in found["thoughts"]] == ["The blue sofa arrives on Friday"]
