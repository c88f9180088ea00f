from .exact import OAT as OAT
from .exact import ExactSVM as ExactSVM
from .pgd import PGD as PGD
from .sgd import SGD as SGD
from .shifts import MeanShift as MeanShift
from .shifts import WorstCase as WorstCase
