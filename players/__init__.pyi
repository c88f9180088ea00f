from .adaptive import AdaptiveShift as AdaptiveShift
from .baselines import NoAttack as NoAttack
from .baselines import RandomShift as RandomShift
from .estimator import RobustClassifier as RobustClassifier
from .estimator import robust_scorer as robust_scorer
from .exact import OAT as OAT
from .exact import ExactSVM as ExactSVM
from .learners.experts import Hedge as Hedge
from .learners.experts import OptimisticHedge as OptimisticHedge
from .learners.experts import RegretMatching as RegretMatching
from .learners.experts import RegretMatchingPlus as RegretMatchingPlus
from .learners.experts import SmoothedBestResponse as SmoothedBestResponse
from .learners.gradient import FollowPerturbedLeader as FollowPerturbedLeader
from .learners.gradient import FollowRegularisedLeader as FollowRegularisedLeader
from .learners.gradient import OnlineGradientDescent as OnlineGradientDescent
from .learners.gradient import OptimisticGradientDescent as OptimisticGradientDescent
from .learners.responders import BestResponse as BestResponse
from .learners.responders import Fixed as Fixed
from .learners.responders import Nash as Nash
from .pgd import PGD as PGD
from .sgd import SGD as SGD
from .shifts import MeanShift as MeanShift
from .shifts import WorstCase as WorstCase

__all__: list[str]
