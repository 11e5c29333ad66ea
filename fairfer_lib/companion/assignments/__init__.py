"""Hand-ins for nbgrader. This package holds their solutions, so the student kit leaves it out.

The book prints the answer to each of its exercises, so a hand-in asks a new question on the same idea. In
``by_hand``, ``in_code`` and ``judgement``, the function with a chapter's name draws that chapter's question.
"""
