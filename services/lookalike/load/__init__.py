"""The load tester. `run.py` is the way in; `driver.py` is what each client process does."""
