from .archive import FORMAT as FORMAT
from .archive import Saved as Saved
from .archive import save as save
from .archive import versions as versions
from .codec import Unsaveable as Unsaveable
from .files import atomic as atomic
from .identity import describe as describe
from .identity import fingerprint as fingerprint

__all__: list[str]
