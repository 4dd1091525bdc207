from lineage.models.graph import Alias, Dataset, Dependency, Edge, Facet, Job, Link, Name
from lineage.models.history import Document, Observation, Output, Run
from lineage.models.log import Event, Rejection, Tally
from lineage.models.work import LateMark, Lock, Mark

__all__ = [
    "Alias",
    "Dataset",
    "Dependency",
    "Document",
    "Edge",
    "Event",
    "Facet",
    "Job",
    "LateMark",
    "Link",
    "Lock",
    "Mark",
    "Name",
    "Observation",
    "Output",
    "Rejection",
    "Run",
    "Tally",
]
