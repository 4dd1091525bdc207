"""The check at an incident's origin that would have caught the fault, and its forms for other tools."""
