"""One module per step: its `measure`, and its rules, which are pure functions of what was recorded."""
