"""The report's what-if panel: its controls, and the script that predicts in the reader's browser.

`content` puts it together from the model's arithmetic in `javascript`, the rule for its range in
`ranges`, and the fixed code in `templates/panel.js`.
"""
