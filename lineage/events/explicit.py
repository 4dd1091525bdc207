"""The `lineage` facet, which says exactly which inputs feed which outputs."""

from lineage.events.attempts import Attempt
from lineage.events.datasets import read_column_sources, read_sources
from lineage.events.event import dataset_name_in, job_name_in
from lineage.events.facts import OutputFact, RunFact
from lineage.events.values import Json, mapping, mappings


def read_explicit_lineage(attempt: Attempt, run: RunFact) -> None:
    for output in list(run.outputs.values()):
        if facet := output.mention.facet("lineage"):
            _feed(run, output, facet)
    for entry in mappings(attempt.job_facet("lineage").get("entries")):
        if entry.get("type") == "JOB":
            _feed_job(run, entry)
        elif name := dataset_name_in(entry):
            _feed(run, run.outputs.setdefault(name.id, OutputFact(run.mention(name))), entry)


def _feed(run: RunFact, output: OutputFact, entry: Json) -> None:
    inputs = mappings(entry.get("inputs"))
    inputs += [
        source for field in mapping(entry, "fields").values() for source in mappings(mapping(field).get("inputs"))
    ]
    names = [name for source in inputs if source.get("type") != "JOB" and (name := dataset_name_in(source))]
    for name in names:
        run.add_input(name)
    run.dependencies += [
        (run.job, job) for source in inputs if source.get("type") == "JOB" and (job := job_name_in(source))
    ]
    # An empty list says that there is no source; an absent one says nothing.
    if names or entry.get("inputs") == []:
        output.sources = tuple(sorted({*(output.sources or ()), *(name.id for name in names)}))
    output.columns = output.columns | read_column_sources(entry, "inputs")
    output.rows = read_sources(entry.get("inputs")) or output.rows


def _feed_job(run: RunFact, entry: Json) -> None:
    target = job_name_in(entry) or run.job
    for source in mappings(entry.get("inputs")):
        if source.get("type") == "JOB":
            run.dependencies.append((target, job_name_in(source) or run.job))
        elif target == run.job and (name := dataset_name_in(source)):
            run.add_input(name)
