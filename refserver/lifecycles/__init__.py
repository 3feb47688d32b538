"""All that differs by era. `legacy` and `modern` have the same functions, in the same order."""
