"""Counting how a batch's rows ended."""

from collections import Counter

from ..errors import LingxiError
from ..i18n import say
from .job import Outcome

REPORTED_ERRORS = 3


class Summary:
    def __init__(self) -> None:
        self.answered = self.failed = self.not_sent = self.lacking_files = 0
        self.runs = 0
        """The prompts that this batch has sent, and whose runs have ended."""
        self.spent: float = 0
        """By this batch. The journal's answers cost nothing."""
        self.estimate: float | None = None
        """The credits that the rows not yet sent would cost, if the price is known."""
        self._errors = Counter[str]()

    def add(self, outcome: Outcome) -> None:
        if not isinstance(outcome, LingxiError):
            self.answered += 1
            if outcome.missing_files:
                self.lacking_files += 1
            return
        self._errors[str(outcome)] += 1
        if outcome.partial:
            self.failed += 1
        else:
            self.not_sent += 1

    def status(self, failed: int, seconds_to_wait: float) -> str:
        """The text beside the progress bar."""
        spent = _credits(self.spent)
        text = say(f"{spent} credits", f"已用 {spent} 智点")
        if self.estimate:
            rest = _credits(self.estimate)
            text += say(f", about {rest} to go", f"，约还需 {rest}")
        text += say(f", {failed:,} failed", f"，{failed:,} 条失败")
        if seconds_to_wait > 0:
            wait = f"{seconds_to_wait:.0f}"
            text += say(f"; refused, waiting {wait} s", f"；请求被拒，等待 {wait} 秒")
        return text

    @property
    def cost(self) -> str:
        text = say(
            f"Spent {_credits(self.spent)} credits.", f"本次消耗 {_credits(self.spent)} 智点。"
        )
        if self.estimate:
            rest = _credits(self.estimate)
            text += say(f" The rest would cost about {rest}.", f"其余约需 {rest} 智点。")
        return text

    def __str__(self) -> str:
        lines = [f"{count:,} × {text}" for text, count in self._errors.most_common(REPORTED_ERRORS)]
        counts = say(
            f"{self.answered:,} answered, {self.failed:,} failed",
            f"{self.answered:,} 条完成，{self.failed:,} 条失败",
        )
        if self.not_sent:
            counts += say(f", {self.not_sent:,} not sent", f"，{self.not_sent:,} 条未发送")
        lines.append(counts + say(". ", "。") + self.cost)
        if self.failed:
            lines.append(
                say(
                    "To pay for the failed ones again, add --resend-failed (resend_failed=True).",
                    "如需付费重发失败的部分，请加上 --resend-failed（resend_failed=True）。",
                )
            )
        if self.lacking_files:
            lines.append(
                say(
                    f"{self.lacking_files:,} answers lack files. A rerun gets them at no cost.",
                    f"{self.lacking_files:,} 条回答的文件未能下载。再次运行即可下载，不会扣费。",
                )
            )
        return "\n".join(lines)


def _credits(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")
