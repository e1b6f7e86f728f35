"""Torch functions as native code that takes one row of a batch at a time.

A row's intermediate values fit into the processor's first cache, and the whole function is one
call. `trace` records the operations, `lower` turns them into the jobs of `ir`, `schedule` fuses
those into loops, `cpu` writes them as C++, `cache` compiles that, and `runtime` calls it.
"""
