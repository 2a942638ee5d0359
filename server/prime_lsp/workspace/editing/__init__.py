"""Reading and changing files that editors may have open."""
