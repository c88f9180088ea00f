from .attacks.adaptive import AdaptiveShift as AdaptiveShift
from .attacks.baselines import NoAttack as NoAttack
from .attacks.baselines import RandomShift as RandomShift
from .attacks.pgd import PGD as PGD
from .attacks.shifts import MeanShift as MeanShift
from .attacks.shifts import WorstCase as WorstCase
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
from .trainers.estimator import RobustClassifier as RobustClassifier
from .trainers.estimator import robust_scorer as robust_scorer
from .trainers.exact import OAT as OAT
from .trainers.exact import ExactSVM as ExactSVM
from .trainers.sgd import SGD as SGD

__all__: list[str]
