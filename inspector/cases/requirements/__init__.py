"""The specification's MUSTs and SHOULDs, and what covers each. No file is read until it is needed.

table.py      a requirement, and reading the rows in areas/
sights.py     what traffic must show for a check to have anything to judge; sights.toml lists those
coverage.py   which of a server's requirements a run has tested, and what would unlock the rest
document.py   the list in docs/checks.md of what is not checked
"""
