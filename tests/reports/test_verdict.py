import pytest

from homelearn.reports.verdict import judge


def verdict(linear=None, retrieval=(90, 60)):
    columns = {
        "Trained": {"kNN": 95, "Linear probe": linear},
        "As published": {"kNN": 60, "Linear probe": 90},
    }
    findings = {"step": 9, "adapted": True, "collapse": None, "sampled": 400}
    findings["retrieval"] = [{"accuracy": each, "views": 128} for each in retrieval]
    findings["scores"] = linear and {"held_out": 80, "columns": columns | {"Raw pixels": {}}}
    return judge(findings, [], 9, is_pretrained=True)


@pytest.mark.parametrize(("linear", "tone"), [(70, "bad"), (89, "unsure")])
def test_a_labelled_score_that_fell_is_said_first_whatever_else_rose(linear, tone):
    result = verdict(linear)
    assert result.tone == tone
    assert result.reasons[0].startswith(
        f"Worse than the backbone as published: Linear probe, {linear}"
    )


def test_success_needs_a_clear_gain_over_the_published_backbone():
    assert [each.tone for each in (verdict(90), verdict(), verdict(retrieval=(92, 90)))] == [
        "good",
        "good",
        "unsure",
    ]
