"""What makes two prompts the same for the journal."""

import hashlib
import json
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ..errors import BadRequestError, bad_input
from ..protocol.prompt import Prompt, to_messages
from .inputs import Attached, Settings
from .journal import Journal


class PromptHashes:
    """Hashes prompts, and finds those that a journal of format 1 knows by another hash."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._attachment_ids: WeakKeyDictionary[Attached, str] = WeakKeyDictionary()
        self._found_with: set[str] = set()
        """The ids of attachments with which the journal has a prompt."""
        self._never_found_with: set[str] = set()

    def hash(self, prompt: Prompt, settings: Settings) -> bytes:
        journal, attached = self._journal, settings.attached
        attachments = self._id_of(attached) if attached.read.parts else ""
        current = _hash(prompt, settings, attachments_id=attachments)
        if not journal.old_prompts:
            return current
        for texts in attached.old_texts:
            journal.rename_old(_hash(prompt, settings, texts), current)
        if journal.best_key(current):
            self._found_with.add(attachments)
            self._never_found_with.discard(attachments)
        elif attachments and attachments not in self._found_with:
            self._never_found_with.add(attachments)
        return current

    @property
    def may_pay_again(self) -> bool:
        """Whether a prompt that looks new may be an old one, with attachments now read differently.

        If any prompt is found with the same attachments, they are read as they were.
        """
        return bool(self._journal.old_prompts and self._never_found_with)

    def refusal(self) -> BadRequestError:
        path, count = self._journal.path, self._journal.old_prompts
        return bad_input(
            f"The journal {path} is from release 0.2.0, and {count:,} of its prompts match none of "
            "these. This release reads some attachments differently, so they may be the same "
            "prompts, and the batch stopped before paying again. Finish it with 0.2.0, or name a "
            "new journal (--journal) to pay for new answers.",
            f"批处理日志 {path} 由 0.2.0 版写入，其中 {count:,} 条提示词与本次的都对不上。"
            "新版读取某些附件的方式有变，它们可能其实相同，因此批处理在再次扣费前已停止。"
            "请用 0.2.0 版完成它，或指定新的日志（--journal）付费获取新的回答。",
        )

    def _id_of(self, attached: Attached) -> str:
        """The same while either the files or their text stay the same.

        Our text for one file varies with the language and the release. A file's bytes change when
        it is saved again without an edit.
        """
        if attached not in self._attachment_ids:
            read = attached.read
            sources = [part.source or (part.label, part.text) for part in read.parts]
            hashes = _sha256(read.texts).hex(), _sha256(sources).hex()
            self._attachment_ids[attached] = self._journal.attachments_id(*hashes)
        return self._attachment_ids[attached]


def _hash(
    prompt: Prompt,
    settings: Settings,
    texts: Iterable[tuple[str, str]] = (),
    attachments_id: str = "",
) -> bytes:
    """Format 1 hashed the attachments' `texts` with each prompt. Format 2 hashes their id."""
    # Not the text that is sent: it has our own notes, whose wording may change in a later release.
    sample = settings.sample
    schema = sample.schema and sample.schema.json_schema
    messages = to_messages(prompt, texts)
    identity = [sample.system, messages, sample.model, sample.reasoning_effort, schema]
    return _sha256([*identity, attachments_id] if attachments_id else identity)


def _sha256(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
