"""Memory with the real embedding model, which hubrun downloads on first use."""

import pytest


@pytest.mark.network
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_search_matches_by_meaning_among_only_the_callers_own_memories(hub, request, database):
    if database == "postgres":
        request.getfixturevalue("postgres")
    memories = {
        "ana": ["Renew the van's insurance in May", "The blue sofa arrives on Friday"],
        "ben": ["My couch is green"],
    }
    for name, texts in memories.items():
        for text in texts:
            hub.json("call", "capture_thought", f"content={text}", "--as", name)
    found = hub.json("call", "search_thoughts", "query=couch", "--as", "ana")["value"]
    assert found["by"] == "meaning and words", found
    assert [thought["text"] for thought in found["thoughts"]] == ["The blue sofa arrives on Friday"]
