"""What a model is asked to predict, and how its answers are judged.

A `Task` joins `Examples` (`nodes`, `flows`) to a `Target` (`classes`). The trainer sees only
these three interfaces, which are in `task`.
"""
