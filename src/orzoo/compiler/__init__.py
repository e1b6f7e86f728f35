"""Torch functions as native code that takes one row of a batch at a time.

A row's intermediate values fit into the processor's first cache, and a whole step is one call.
docs/architecture.md lists the stages and their files.
"""
