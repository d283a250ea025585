"""Whatever our own parsers are given, they raise only our own errors.

For a longer search: FUZZ_EXAMPLES=20000 pytest tests/fuzz
"""

import json
import os

from hypothesis import settings

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")))


def in_use(model, data):
    json.dumps(model.to_dict(), allow_nan=False)
    assert model.summary() and model.to_sql()
    return model.predict(data)
