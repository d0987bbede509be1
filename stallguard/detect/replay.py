"""Run a recording through the decision."""

from stallguard.detect.decision import Detector, Verdict
from stallguard.sampling.trace import Trace


def replay(trace: Trace) -> list[Verdict]:
    """The notices and aborts that the recorded command earns, in order."""
    detector = Detector(trace.watched, trace.limits)
    verdicts = (each for shot in trace.snapshots for each in detector.decide(shot, shot.time))
    return [each for each in verdicts if each.action != "wait"]
