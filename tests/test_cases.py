"""Small tables that each show a fault that regression tools have been known to have."""

import json
from pathlib import Path

import pytest

CASES = [
    case | {"path": folder / case["file"]}
    for folder in map(Path(__file__).with_name, ("cases", "misreads"))
    for case in json.loads((folder / "cases.json").read_text())
]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_case(case, large, cli, request):
    if large:
        request.getfixturevalue("as_if_large")
    done = cli("fit", case["path"], *case["args"], "--json")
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
    for topic, columns in case.get("choices", {}).items():
        assert [c["columns"] for c in result["choices"] if c["topic"] == topic] == [columns]
    assert not {f["code"] for f in result["findings"]} & set(case.get("quiet", ()))
