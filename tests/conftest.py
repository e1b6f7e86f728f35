import os

import torch
from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = "dummy"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

torch.set_num_threads(1)  # the tests run side by side, on small tensors
