from .analysis import RobustModel as RobustModel
from .analysis import eps_path as eps_path
from .analysis.auditing import audit as audit
from .budget import Budget as Budget
from .datasets import Dataset as Dataset
from .differentiable import DifferentiableGame as DifferentiableGame
from .differentiable import bilinear as bilinear
from .differentiable import cournot as cournot
from .differentiable import mixture_gan as mixture_gan
from .files import read_dataset as read_dataset
from .linear import LinearGame as LinearGame
from .linear import LinearModel as LinearModel
from .linear import Shift as Shift
from .matrix import MatrixGame as MatrixGame
from .matrix import matching_pennies as matching_pennies
from .matrix import prisoners_dilemma as prisoners_dilemma
from .matrix import random_zero_sum as random_zero_sum
from .matrix import read_nfg as read_nfg
from .matrix import rock_paper_scissors as rock_paper_scissors
from .matrix import shapley as shapley
from .matrix import write_nfg as write_nfg
from .neural import NeuralGame as NeuralGame
from .risk import FiniteDomain as FiniteDomain
from .risk import RiskGame as RiskGame
from .theory import Distribution as Distribution
from .theory import check_theorems as check_theorems

__all__: list[str]
