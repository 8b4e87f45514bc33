"""The API's messages and stubs, written by `python protos/generate.py`."""
