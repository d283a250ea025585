"""Small tables that each show a fault reported of other regression tools."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("cases")
CASES = json.loads((FOLDER / "cases.json").read_text())


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case, large, cli, request):
    if large:
        request.getfixturevalue("as_if_large")
    done = cli("fit", FOLDER / case["file"], *case["args"], "--json")
    if "error" in case:
        assert done.status == 1
        assert all(word in done.err for word in case["error"])
        return
    result = json.loads(done.out)
    terms = {term["name"]: term for term in result["terms"]}
    for field in ("coef", "stderr"):
        for name, value in case.get(field, {}).items():
            assert terms[name][field] == pytest.approx(value, rel=case.get("rtol", 1e-9), abs=0)
    assert result["df_residual"] == case.get("df_residual", result["df_residual"])
    for code, columns in case.get("findings", {}).items():
        assert any(
            f["code"] == code and set(columns) <= set(f["columns"]) for f in result["findings"]
        )
