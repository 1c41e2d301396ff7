"""From what a user gives a sweep to what the engine asks for in `engine/contract.py`.

    What is given          Its learner        Its monitor
    a model and a method   `supervised.py`    `scoring.py`, with `status.py` and `task.py`
    an `Objective`         `own.py`           `means.py`
    an `Algorithm`         `own.py`           `means.py`

`learner.py` and `monitor.py` hold what all three share.
"""
