"""Torch functions as native code that takes one row of a batch at a time.

A row's intermediate values fit into the processor's first cache, and the whole function is one
call. `recording` notes the operations, `lowering` turns them into jobs, `scheduling` fuses those
into loops, `source` writes them as C++, `builds` compiles that, and `function` calls it.
"""
