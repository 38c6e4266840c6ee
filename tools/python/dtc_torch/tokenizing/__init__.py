"""Turns text into the files of tokens that dtc trains on. docs/text.md describes them."""
