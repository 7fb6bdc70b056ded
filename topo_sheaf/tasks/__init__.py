"""What a model is asked to predict, and how its answers are judged.

A `Task` joins `Examples`, the things that get a prediction, to a `Target`, the kind of value that
is predicted. Each kind of either is one module, and the trainer sees only their interfaces.
"""
