"""The linear-loss kernel: margins, losses and gradients of linear models under attack."""

from gamekit.kernel.dense import Dense
from gamekit.kernel.joint_loss import JointLoss
from gamekit.kernel.joint_threat import JointThreat
from gamekit.kernel.linear_loss import LinearLoss
from gamekit.kernel.losses import LOSSES, Loss
from gamekit.kernel.matrices import Matrix
from gamekit.kernel.norms import NORMS, Norm
from gamekit.kernel.sparse import Sparse
from gamekit.kernel.threat import Threat

__all__ = [
    "LOSSES",
    "NORMS",
    "Dense",
    "JointLoss",
    "JointThreat",
    "LinearLoss",
    "Loss",
    "Matrix",
    "Norm",
    "Sparse",
    "Threat",
]
