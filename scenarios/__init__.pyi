from .comparing import compare as compare
from .comparing import tournament as tournament
from .report.sweep import Sweep as Sweep
from .report.tournament import Tournament as Tournament
from .spec.errors import ScenarioError as ScenarioError
from .spec.scenario import Scenario as Scenario
