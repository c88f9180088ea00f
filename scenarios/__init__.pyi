from .comparing import compare as compare
from .comparing import tournament as tournament
from .mistakes import ScenarioError as ScenarioError
from .scenario import Scenario as Scenario
from .sweep import Sweep as Sweep
from .tournaments import Tournament as Tournament
