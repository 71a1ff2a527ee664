from . import analysis as analysis
from .measure.any_model import measure as measure
from .models import build_model as build_model
from .models import load_model as load_model
from .nn.divisive import DivisiveNorm as DivisiveNorm
from .studies import open_study as open_study

__version__: str
