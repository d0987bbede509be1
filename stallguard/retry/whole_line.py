"""Run a line, and retry its stalled steps on mirrors."""

from collections.abc import Mapping

from stallguard import retry
from stallguard.command.report import event_fields
from stallguard.command.run import Options, Run
from stallguard.history import Call
from stallguard.process import launch
from stallguard.process.start import Folder
from stallguard.results import Outcome


def run_with_mirrors(
    call: Call, options: Options, command: str | list[str], cwd: Folder, env: Mapping[str, str]
) -> Outcome:
    """Run it, retry a stalled step on a mirror, and do the same with the rest of its line."""

    def run(command: launch.Command, cwd: Folder, env: Mapping[str, str]) -> Outcome:
        return Run(call, options, launch.normalized(command)).execute(cwd, env)

    plan = retry.prepare(command, launch.dialect(options.shell), cwd, env)
    outcome = run(command, cwd, env)
    if not (stall := outcome.stall) or outcome.survivors or outcome.timed_out:
        return outcome
    if not (recovered := plan.retry(stall, options.settings.config, run, options.lang)):
        return outcome

    attempts, mirror, said, rest = recovered
    if mirror:
        event = call.record(
            "recovered",
            lambda lang: call.says("recovered", lang, mirror=mirror),
            mirror=mirror,
            **event_fields(stall),
        )
        said = (event.texts[options.lang], *said)
    for text in said:
        options.on_notice(text)
    runs = [outcome, *attempts]
    # Unless a mirror served, the first abort stands, with its hint.
    ending = runs[-1] if mirror else outcome._replace(survivors=runs[-1].survivors)
    if rest:
        runs.append(ending := run_with_mirrors(call, options, rest, cwd, env))
    return ending._replace(
        stdout="".join(each.stdout for each in runs),
        stderr="".join(each.stderr for each in runs),
        elapsed=call.elapsed,
        notices=(*outcome.notices, *said, *(ending.notices if rest else ())),
        advice=(*outcome.advice, *said, *(ending.advice if rest else ())),
        mirror=ending.mirror or mirror,
    )
