import torch.nn
import torch.optim  # noqa: F401
