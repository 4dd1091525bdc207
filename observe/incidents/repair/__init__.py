"""Works out how to mend an incident. The product runs nothing itself."""
