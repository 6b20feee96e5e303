"""The user's rows: checked, split, binned, encoded and recognised again."""
