"""Masking the secrets in whatever is made for other people. Start with masker.py."""
