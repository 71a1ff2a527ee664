"""Every use of what Snakemake does not document. pyproject.toml bounds its version for the sake of this module."""

import inspect
import io
import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from snakemake.io import IOFile
from snakemake.iocontainers import Wildcards
from snakemake.logging import LogEvent, logger
from snakemake.settings.enums import Quietness
from snakemake.utils import available_cpu_count

from divnorm.errors import UserError
from divnorm.workflow.turns import Room, Turn, choose

EVERY_JOB = "DIVNORM_EVERY_JOB"  # if it is set, `--dag` folds nothing


class Rule:
    """What a rule of the Snakefile says. The rules alone say what each result is made from."""

    def __init__(self, rule: Any) -> None:
        self._rule = rule
        self.name: str = rule.name
        self.outputs = [str(path) for path in rule.output]
        names = {id(item): name for name, item in rule.input.items()}
        # Paths and input functions, as they were written. One without a name goes by its place.
        self.inputs = {names.get(id(item), f"input{number}"): item for number, item in enumerate(rule.input)}
        self.params = dict(rule.params.items())

    @property
    def category(self) -> str | None:
        """That of `report(...)` around its outputs."""
        marked = self._rule.output[0].flags.get("report")
        return marked.category if marked and isinstance(marked.category, str) else None

    @property
    def asks_for_a_gpu(self) -> bool:
        asked = self._rule.resources.get("gpu")
        return bool(getattr(asked, "value", asked))

    def input_files(self, *, but: object = None) -> list[str]:
        """Of a rule without wildcards."""
        found = [
            item(Wildcards()) if callable(item) and not isinstance(item, str) else item
            for item in self.inputs.values()
            if item is not but
        ]
        return [str(path) for each in found for path in (each if isinstance(each, list | tuple) else [each])]

    def param(self, name: str, **wildcards: str) -> Any:
        if not callable(item := self.params.get(name)):
            return item
        more = {"output": self._rule.output} if "output" in inspect.signature(item).parameters else {}
        return item(Wildcards(fromdict=wildcards), **more)


class Job(NamedTuple):
    wildcards: dict[str, str]
    inputs: list[str]
    outputs: list[str]


class Output(Enum):
    BRIEF = auto()  # our lines in place of Snakemake's
    SNAKEMAKES = auto()  # the user has asked for more detail, or for a logger plugin
    QUIET = auto()


class StartedJob(NamedTuple):
    number: int
    rule: str
    wildcards: dict[str, str]
    outputs: list[str]
    logs: list[str]
    message: str | None = None  # the rule's own
    is_local: bool = True


class Listener(Protocol):
    """What Snakemake's log tells of the jobs. A job that is tried again starts again."""

    def begin(self, jobs: int, log: str | None, *, runs_here: bool) -> None: ...
    def start(self, job: StartedJob) -> None: ...
    def submit(self, numbers: list[int], cluster_job: str) -> None: ...
    def finish(self, number: int) -> None: ...
    def fail(self, number: int) -> None: ...
    def end(self) -> None: ...
    def close(self) -> None: ...

    def catch_up(self) -> None:
        """Snakemake is about to print a message of its own."""


class Workflow:
    """The object that a Snakefile has as `workflow`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # On a cluster, each job reads the Snakefile again in a process of its own.
        self.is_main_process: bool = workflow.is_main_process

    # While the Snakefile is read

    @property
    def snakefile_folder(self) -> Path:
        """Also when it is another workflow's module."""
        return Path(self._workflow.current_basedir.get_path_or_uri(secret_free=True))

    def given_settings(self, config: Mapping[str, Any]) -> tuple[list[Path], Any] | None:
        """--configfile and --config, as they were typed. None for a module that was given settings of its own."""
        given = self._workflow.config_settings
        return (given.configfiles, given.config_args) if config == given.overwrite_config else None

    def has_resource_scope(self, name: str) -> bool:
        return name in self._workflow.resource_settings.overwrite_resource_scopes

    @property
    def uses_conda(self) -> bool:
        return any(method.name == "CONDA" for method in self._workflow.deployment_settings.deployment_method)

    def lift_the_limit_of_all_cores(self) -> None:
        """`cores: all` of profiles/default overrides any other profile, and would hold jobs to the login node's."""
        if self._workflow.resource_settings.cores == available_cpu_count():
            self._workflow.resource_settings.cores = sys.maxsize
            self._workflow.register_resource("_cores", sys.maxsize)

    def limit_by_default(self, resource: str, amount: Callable[[], int]) -> None:
        """Unless --resources sets a limit, or the amount is 0."""
        if resource not in self._workflow.global_resources and amount():
            self._workflow.register_resource(resource, amount())

    def has_rule(self, name: str) -> bool:
        """`name` is without the prefix that a module's rules get."""
        return bool(self._workflow.is_rule(self._workflow.modifier.modify_rulename(name)))

    def rules(self) -> Iterator[Rule]:
        """Those that have been read so far."""
        return map(Rule, self._workflow.rules)

    @property
    def output(self) -> Output:
        asked = self._workflow.output_settings
        if {Quietness.ALL, Quietness.PROGRESS}.intersection(asked.quiet or ()):
            return Output.QUIET
        wants_more = asked.printshellcmds or asked.verbose or asked.debug_dag
        return Output.SNAKEMAKES if wants_more or not _screen() else Output.BRIEF

    def tell(self, listener: Listener) -> None:
        """Of the jobs, unless this is a dry run. Snakemake's log file stays as it is."""
        if any(isinstance(each, _Teller) for each in logger.handlers):  # the Snakefile is a module twice
            return
        if screen := _screen() if self.output is Output.BRIEF else None:
            logger.removeHandler(screen)
        logger.addHandler(_Teller(self._workflow, listener, screen))

    def print_the_graph_through(self, change: Callable[[str], str]) -> None:
        """That of `--dag`."""
        print_graph = self._workflow.printdag

        def print_changed() -> None:
            with redirect_stdout(io.StringIO()) as graph:
                print_graph()
            print(change(graph.getvalue().removesuffix("\n")))

        self._workflow.printdag = print_changed

    # While jobs are planned

    @property
    def forces_all(self) -> bool:
        return bool(self._workflow.dag_settings.forceall)

    @property
    def forced(self) -> set[str]:
        """The rules and files of -R and -f."""
        asked = self._workflow.dag_settings
        return {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}

    @property
    def targets(self) -> set[str]:
        """The rules and files that the command names, with those of -R."""
        asked = self._workflow.dag_settings
        return set(map(str, (*asked.targets, *asked.forcerun))) if asked else set()

    def inputs_last_time(self, output: str) -> list[str]:
        return self._workflow.persistence.input(IOFile(output)) or []

    def forget_how_it_was_made(self, output: str) -> None:
        """Delete Snakemake's record of a finished job, so that an edit of its rule or environment does not rerun it."""
        if self.is_main_process and Path(output).exists():
            self._workflow.persistence.cleanup_metadata(IOFile(output))

    @property
    def runs_jobs_here(self) -> bool:
        return bool(self._workflow.local_exec)

    def submit_in_order_of_priority(self) -> None:
        """Priorities choose the next 50 jobs, but Snakemake submits those in any order, and Slurm keeps that.

        At most `local-cores` of them run on the login node. Snakemake 9.27 reads that setting and ignores it.
        """
        scheduler = self._workflow.scheduler
        select, most_here = scheduler.job_selector, self._workflow.resource_settings.local_cores or usable_cores()

        def by_priority(jobs: Any) -> list[Any]:
            return sorted(jobs, key=lambda job: -job.priority)

        def select_in_order(ready: Any) -> list[Any]:
            room = max(0, most_here - sum(job.is_local for job in list(scheduler.running)))
            allowed = set(ready).difference(by_priority(job for job in ready if job.is_local)[room:])
            return by_priority(select(allowed)) if allowed else []

        scheduler.job_selector = select_in_order

    def submit_as_one_job(self, group: str) -> None:
        """Snakemake would join only those jobs of a group that depend on each other."""
        settings = self._workflow.group_settings
        settings.group_components = {**settings.group_components, group: sys.maxsize}

    def run_one_at_a_time(self, group_of: Callable[[Job], object]) -> None:
        """Of the jobs that have the same group, if it is not None. For a workflow that runs its jobs here."""
        scheduler = self._workflow.scheduler
        select = scheduler.job_selector

        def select_one_of_each(jobs: Any) -> Any:
            def group(job: Any) -> object:
                return job if job.is_group() else group_of(_job(job)) or job

            busy = set(map(group, list(scheduler.running)))
            free = {name: job for job in jobs if (name := group(job)) not in busy}
            return select(set(free.values())) if free else []

        scheduler.job_selector = select_one_of_each

    def put_the_gpus_work_first(self, memory_mb: int) -> None:
        """For a workflow that runs its jobs here. Priorities cannot keep cores free for a job that is not yet ready."""
        scheduler, dag = self._workflow.scheduler, self._workflow.dag
        select, limits = scheduler.job_selector, scheduler.global_resources
        machine = Room(limits.get("gpu", 1), limits["_cores"], limits.get("mem_mb", memory_mb))
        on_gpus = [job for job in dag.needrun_jobs() if _need(job).gpus]
        awaited = set(dag.bfs(dag.dependencies, *on_gpus))

        def select_in_turn(ready: Any) -> Any:
            running = set(scheduler.running)
            to_come = [job for job in on_gpus if not dag.finished(job) and job not in scheduler.failed]
            turns = {job: Turn(_need(job), job.priority, job in awaited) for job in {*ready, *running, *to_come}}
            chosen = set(choose(machine, *([turns[job] for job in jobs] for jobs in (ready, running, to_come))))
            return select({job for job in ready if turns[job] in chosen}) if chosen else []

        scheduler.job_selector = select_in_turn

    def work_out_resources_again(self) -> None:
        """Snakemake keeps those that it worked out before it knew which jobs are needed."""
        dag = self._workflow.dag
        for job in dag.needrun_jobs():
            for each in filter(None, (job, dag.get_job_group(job))):
                each._resources = each._scheduler_resources = None

    def jobs_to_run(self) -> list[Job]:
        return list(map(_job, self._workflow.dag.needrun_jobs()))


def _screen() -> logging.Handler | None:
    """Snakemake's handler for the terminal. A logger plugin may have taken its place."""
    return next((each for each in logger.handlers if each.name == "DefaultStreamHandler"), None)


class _Teller(logging.Handler):
    """Tells a listener of the jobs, and passes on to `screen` whatever is not known to be routine."""

    _ROUTINE_EVENTS = (
        *(LogEvent.WORKFLOW_STARTED, LogEvent.RESOURCES_INFO, LogEvent.JOB_STARTED),
        *(LogEvent.SHELLCMD, LogEvent.PROGRESS),
    )
    _ROUTINE = re.compile(
        r"Assuming unrestricted|Building DAG|Processed \d+ potential|Using shell|Group jobs: inactive|Select jobs"
        r"|Conda environments: ignored|Activating conda|Touching output|Job rate limit|Complete log"
    )

    def __init__(self, workflow: Any, listener: Listener, screen: logging.Handler | None) -> None:
        super().__init__()
        self._workflow, self._listener, self._screen = workflow, listener, screen
        self._details: dict[int, logging.LogRecord] = {}  # of each running job, to be shown if it fails
        self._group: list[int] = []  # the one that is being submitted

    def emit(self, record: logging.LogRecord) -> None:
        is_dry = self._workflow.output_settings.dryrun or self._workflow.dryrun
        try:
            is_shown = is_dry or self._tell(record)
        except Exception:  # a fault of the display must not end days of work
            self.handleError(record)
            is_shown = True
        if is_shown and self._screen:
            if not is_dry:
                self._listener.catch_up()
            self._screen.handle(record)

    def close(self) -> None:
        self._listener.close()
        super().close()

    def _fail(self, number: int) -> None:
        self._listener.fail(number)
        if (details := self._details.pop(number, None)) and self._screen:
            self._screen.handle(details)

    def _notice_every_failure(self) -> None:
        """Snakemake logs no event for a job that ends well but lacks an output."""
        scheduler = self._workflow.scheduler
        handle_error = scheduler._handle_error

        def fail_and_handle(job: Any, *more: Any, **options: Any) -> None:
            for each in job if job.is_group() else [job]:
                self._fail(each.jobid)
            handle_error(job, *more, **options)

        scheduler._handle_error = fail_and_handle

    def _tell(self, record: Any) -> bool:
        """Returns whether the record is still to be shown."""
        event, text = getattr(record, "event", None), str(record.msg)
        if event == LogEvent.JOB_ERROR:
            self._fail(record.jobid)
        if record.levelno > logging.INFO:
            return True
        if event == LogEvent.RUN_INFO:
            log = next(iter(self._workflow.logger_manager.get_logfile()), None)
            self._listener.begin(record.stats["total"], log, runs_here=bool(self._workflow.local_exec))
            self._notice_every_failure()
        elif event == LogEvent.GROUP_INFO:
            self._group = sorted(job.jobid for job in record.jobs)
        elif event == LogEvent.JOB_INFO:
            self._details[record.jobid] = record
            job = record.jobid, record.rule_name, dict(record.wildcards or {}), record.output, record.log
            self._listener.start(StartedJob(*job, record.rule_msg, record.local))
        elif event == LogEvent.JOB_FINISHED:
            self._details.pop(record.job_id, None)
            self._listener.finish(record.job_id)
        elif found := re.fullmatch(r"Submitted (group )?job (\S+) with external jobid '(.*)'\.", text):
            self._listener.submit(self._group if found[1] else [int(found[2])], found[3])
        elif text.startswith("Elapsed time: "):
            self._listener.end()
        else:
            return not (event in self._ROUTINE_EVENTS or self._ROUTINE.match(text))
        return False


def usable_cores() -> int:
    """Those that `cores: all` stands for."""
    return int(available_cpu_count())


def _need(job: Any) -> Room:
    """An amount that depends on a file that is not yet made counts as 0."""
    amounts = (job.resources.get(name) for name in ("gpu", "_cores", "mem_mb"))
    return Room(*(amount if isinstance(amount, int) else 0 for amount in amounts))


def _job(job: Any) -> Job:
    return Job(dict(job.wildcards.items()), list(map(str, job.input)), list(map(str, job.output)))


def jobs_of_a_dry_run(*arguments: str) -> list[dict[str, str]]:
    """Each job's `rule`, `wildcards`, `threads` and `resources`, as Snakemake prints them. `--summary` lacks them."""
    done = _snakemake("--dry-run", *arguments)
    return [
        {"rule": rule, "wildcards": "", "threads": "1", "resources": ""} | dict(re.findall(r"    (\w+): (.*)", text))
        for rule, text in re.findall(r"^rule (\w+):\n((?:    .*\n)*)", done.stdout + done.stderr, re.MULTILINE)
    ]


class DrawnJob(NamedTuple):
    rule: str
    wildcards: dict[str, str]  # less those that one of its inputs' jobs has
    is_done: bool


def graph_of_jobs(*arguments: str) -> tuple[dict[str, DrawnJob], list[tuple[str, str]]]:
    return read_graph(_snakemake(*arguments, "--dag").stdout)


def read_graph(dot: str) -> tuple[dict[str, DrawnJob], list[tuple[str, str]]]:
    """What `--dag` draws: the jobs by their numbers, and the edges from a job to one that needs it."""
    jobs = {}
    for number, label, style in re.findall(r'^\s*(\d+)\[label = "(.*)", color = .*style="(.*)"', dot, re.MULTILINE):
        rule, *lines = label.split("\\n")
        jobs[number] = DrawnJob(rule, dict(line.partition(": ")[::2] for line in lines), "dashed" in style)
    return jobs, re.findall(r"^\s*(\d+) -> (\d+)", dot, re.MULTILINE)


def _snakemake(*arguments: str) -> subprocess.CompletedProcess[str]:
    command, environment = [sys.executable, "-m", "snakemake", *arguments], os.environ | {EVERY_JOB: "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise UserError(done.stderr.rpartition("Error: ")[2].strip() or done.stdout)
    return done
