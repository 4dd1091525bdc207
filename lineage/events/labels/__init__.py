"""Shows a check or a job by what it is, such as "`amount` between 3 and 60" or "model `orders`".

A label is text in which names stand between backticks. The API and people's patterns use the tools' own names.
"""
