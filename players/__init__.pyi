from .adaptive import AdaptiveShift as AdaptiveShift
from .baselines import NoAttack as NoAttack
from .baselines import RandomShift as RandomShift
from .estimator import RobustClassifier as RobustClassifier
from .estimator import robust_scorer as robust_scorer
from .exact import OAT as OAT
from .exact import ExactSVM as ExactSVM
from .experts import Hedge as Hedge
from .experts import OptimisticHedge as OptimisticHedge
from .experts import RegretMatching as RegretMatching
from .experts import RegretMatchingPlus as RegretMatchingPlus
from .experts import SmoothedBestResponse as SmoothedBestResponse
from .gradient import FollowPerturbedLeader as FollowPerturbedLeader
from .gradient import FollowRegularisedLeader as FollowRegularisedLeader
from .gradient import OnlineGradientDescent as OnlineGradientDescent
from .gradient import OptimisticGradientDescent as OptimisticGradientDescent
from .pgd import PGD as PGD
from .responders import BestResponse as BestResponse
from .responders import Fixed as Fixed
from .responders import Nash as Nash
from .sgd import SGD as SGD
from .shifts import MeanShift as MeanShift
from .shifts import WorstCase as WorstCase

__all__: list[str]
