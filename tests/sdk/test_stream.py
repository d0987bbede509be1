import _thread
import contextlib
import gc
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from wsproto.frame_protocol import FrameProtocol

from lingxi_sdk import (
    Done,
    LingxiError,
    Notice,
    Reasoning,
    Text,
    ToolCall,
    ToolStarted,
    TransportError,
    UnknownError,
    Usage,
)
from lingxi_sdk.run import reader_thread
from lingxi_sdk.testing import Close, Cut, Pause, Ping, error, frame, reasoning, text, tool, usage
from lingxi_sdk.transport import buffered_socket

from .helpers import A_TOOL, endpoints, leaving_nothing, sdk_threads, wait_for

HANGS = text("half", Pause())


def test_a_complete_run(stand_in, lingxi):
    stand_in.script(reasoning("想"), A_TOOL, text("和是 55"), usage(9, 4), credits=1.5)
    with leaving_nothing(stand_in), lingxi.stream("求和") as stream:
        events = list(stream)
    assert [type(event) for event in events] == [Reasoning, ToolStarted, ToolCall, Text, Done]
    assert events[-1] == Done(1.5, Usage(9, 4))
    result = stream.result
    assert (result.text, result.reasoning, result.credits) == ("和是 55", "想", 1.5)
    assert result.tool_calls == [events[2]]
    assert result.markdown.count("print(55)") == 1
    assert list(stream) == []


def test_text_stream(stand_in, lingxi):
    stand_in.script(reasoning("no"), text("a", Pause(0.01), "b"))
    assert "".join(lingxi.stream("hi").text_stream) == "ab"


def test_nothing_is_sent_until_the_stream_is_used(stand_in, lingxi):
    stream = lingxi.stream("hi")
    stream.close()
    with pytest.raises(TransportError) as caught:
        _ = stream.result
    assert (caught.value.partial, stream.session_id, stand_in.requests) == (None, None, [])


@pytest.mark.parametrize(
    "ending",
    [Close(), Close(1011, "oops"), Cut(), Cut(reset=True), Cut(inside=1), Cut(inside=20), Pause()],
    ids=repr,
)
def test_a_run_with_no_end_raises_with_the_partial_answer(stand_in, ending):
    stand_in.script(text("half", Pause(0.1))[:-1], ending, repeat=True)
    with leaving_nothing(stand_in), pytest.raises(TransportError) as caught:
        stand_in.client(["one", "two"], idle_timeout=1).ask("hi")
    assert caught.value.partial.text == "half"
    assert len(stand_in.prompts) == 1


def test_events_before_an_error_are_delivered_and_the_error_is_final(stand_in, lingxi):
    stand_in.script(text("half"), error("智点不足"))
    stream = lingxi.stream("hi")
    assert next(stream) == Text("half")
    with pytest.raises(LingxiError, match="out of credits"):
        next(stream)
    with pytest.raises(LingxiError, match="out of credits"):
        _ = stream.result
    assert stream.outcome().partial.text == "half"


def test_a_cut_after_the_end_is_no_failure(stand_in, lingxi):
    stand_in.script(text("all"), frame("run.end"), Cut(), bare=True)
    assert lingxi.ask("hi").text == "all"


@pytest.mark.parametrize("beat", [Ping(), frame("ping")], ids=["protocol", "json"])
def test_pings_do_not_extend_the_idle_limit(stand_in, beat):
    stand_in.script([beat, Pause(0.05)] * 200)
    with pytest.raises(TransportError, match="idle_timeout"):
        stand_in.client(idle_timeout=1).ask("hi")


def test_real_frames_extend_the_idle_limit(stand_in):
    stand_in.script(text(*["x", Pause(0.1)] * 15))
    assert stand_in.client(idle_timeout=1).ask("hi").text == "x" * 15


def test_a_slow_consumer_is_not_idleness(stand_in):
    stand_in.script(text("a", Pause(0.3), "b"))
    with stand_in.client(idle_timeout=1).stream("hi") as stream:
        next(stream)
        time.sleep(1.2)
        assert stream.result.text == "ab"


def test_next_event_times_out_and_the_run_goes_on(stand_in, lingxi):
    stand_in.script(Pause(1), text("late"))
    with lingxi.stream("hi") as stream:
        assert stream.next_event(0.01) is None
        assert stream.result.text == "late"


def test_break_ends_the_run(stand_in, lingxi):
    stand_in.script(HANGS, repeat=True)
    with leaving_nothing(stand_in):
        with lingxi.stream("hi") as stream:
            for _ in stream:
                break
        assert not sdk_threads()
        for _ in lingxi.stream("dropped").text_stream:
            break
    with pytest.raises(TransportError) as caught:
        _ = stream.result
    assert caught.value.partial.text == "half"
    assert caught.value.partial.session_id == stream.session_id == "10000000000000001"
    assert lingxi.accounts[0].state is None


def test_a_failed_stream_is_collected(stand_in, lingxi):
    stand_in.script(Cut())
    stream = lingxi.stream("hi")
    with contextlib.suppress(TransportError):
        list(stream)
    reference, stream = weakref.ref(stream), None
    gc.collect()
    assert reference() is None


def test_a_program_that_abandons_its_stream_exits(stand_in):
    stand_in.script(HANGS)
    stand_in.script(A_TOOL, files={"a": "a"})
    stand_in.delay("download", 100)
    program = """if True:
        import lingxi_sdk
        reading, pulling = lingxi_sdk.Lingxi().stream("1"), lingxi_sdk.Lingxi().stream("2")
        next(reading)
        while pulling.next_event(1):
            pass
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=20)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_loop_that_outlives_its_with_block_raises(stand_in, lingxi):
    stand_in.script(HANGS)
    with lingxi.stream("hi") as stream:
        pieces = stream.text_stream
        next(pieces)
    with pytest.raises(TransportError, match="closed"):
        list(pieces)


def test_closing_from_the_loop_itself_ends_it_quietly(stand_in, lingxi):
    stand_in.script(HANGS)
    stream = lingxi.stream("hi")
    assert [stream.close() for _ in stream] == [None]


@pytest.mark.parametrize("closing", ["stream", "client"])
def test_close_from_another_thread_makes_the_loop_raise(secure, closing):
    secure.script(HANGS)
    lingxi = secure.client()
    with leaving_nothing(secure), ThreadPoolExecutor() as pool:
        stream, seen = lingxi.stream("hi"), []
        consumer = pool.submit(lambda: [seen.append(event) for event in stream])
        wait_for(lambda: seen)
        {"stream": stream, "client": lingxi}[closing].close()
        assert consumer.exception(10).partial.text == "half"


@pytest.mark.parametrize("endpoint", ["session", "socket"])
def test_close_while_opening_sends_nothing(stand_in, endpoint):
    stand_in.delay(endpoint, 100)
    lingxi = stand_in.client(["one", "two"])
    with ThreadPoolExecutor() as pool:
        stream = lingxi.stream("hi")
        consumer = pool.submit(list, stream)
        wait_for(lambda: endpoint in endpoints(stand_in))
        stream.close()
        assert consumer.exception(10).partial is None
    wait_for(lambda: not sdk_threads())
    assert endpoints(stand_in).count("session") == 1
    assert [account.state for account in lingxi.accounts] == [None, None]


def test_ctrl_c(stand_in, lingxi):
    stand_in.script(HANGS)
    main = threading.get_ident()

    def interrupt():
        wait_for(lambda: stand_in.prompts)
        if sys.platform == "win32":
            _thread.interrupt_main()
        else:
            signal.pthread_kill(main, signal.SIGINT)

    with leaving_nothing(stand_in):
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt) as caught:
            lingxi.ask("hi")
    assert "pull('10000000000000001')" in caught.value.__notes__[0]


def test_the_queue_is_bounded_and_a_blocked_reader_is_freed(stand_in, lingxi, monkeypatch):
    monkeypatch.setattr(reader_thread, "MAX_QUEUED_BYTES", 100_000)
    stand_in.script(text(*["x" * 1000] * 3000)[:-1])
    with leaving_nothing(stand_in), lingxi.stream("hi") as stream:
        time.sleep(0.5)
        assert len(next(stream).text) < 300_000


def test_a_fragmented_message_with_a_ping_inside(stand_in, lingxi):
    framing = FrameProtocol(client=False, extensions=[])
    pieces = '{"event":"component.content","data":', '{"type":"c_text",', '"delta":"好"}}'
    wire = [bytes(framing.send_data(piece, fin=piece is pieces[-1])) for piece in pieces]
    stand_in.script(wire[0], Ping(), *wire[1:])
    assert lingxi.ask("hi").text == "好"


def test_pings_are_answered(stand_in, lingxi, monkeypatch):
    pongs = []
    monkeypatch.setattr("websocket.WebSocket.pong", lambda self, data: pongs.append(data))
    stand_in.script(Ping(), text("a"))
    lingxi.ask("hi")
    assert pongs == [b""]


@pytest.mark.parametrize("wire", [b"\x81\x7f" + (2**40).to_bytes(8, "big"), b"\x81\x03{\xff}"])
def test_an_oversized_or_undecodable_frame_is_refused_at_once(stand_in, lingxi, wire):
    stand_in.script(text("half"), wire, Pause())
    with pytest.raises(UnknownError, match=r"limit of 67,108,864|unreadable") as caught:
        lingxi.ask("hi")
    assert caught.value.partial.text == "half"


@pytest.mark.parametrize("limit", ["MAX_FRAME_BYTES", "MAX_RUN_BYTES"])
def test_endless_fragments_are_refused(stand_in, lingxi, monkeypatch, limit):
    monkeypatch.setattr(buffered_socket, limit, 5000)
    framing = FrameProtocol(client=False, extensions=[])
    stand_in.script([bytes(framing.send_data("x" * 100, fin=False)) for _ in range(60)], Pause())
    with pytest.raises(UnknownError, match="limit of 5,000"):
        lingxi.ask("hi")


@pytest.mark.parametrize(("settings", "notices"), [('{"timers": {"read": 1}}', 1), ("{broken", 0)])
def test_a_slow_tool_gives_one_notice(stand_in, lingxi, tmp_path, monkeypatch, settings, notices):
    (tmp_path / "config.json").write_text(settings)
    monkeypatch.setenv("STALLGUARD_CONFIG", str(tmp_path / "config.json"))
    stand_in.script(tool("c_list_files", {}, ""), tool("c_read_file", {"brief": "big"}, "", 2))
    seen = [event for event in lingxi.stream("hi") if isinstance(event, Notice)]
    assert seen == [Notice("Still running after 1 s: Read file: big", "slow_tool")] * notices


def test_the_tap_sees_raw_traffic(stand_in):
    stand_in.script(frame("brand.new"))
    seen = []
    stand_in.client(tap=lambda source, raw: seen.append((source, raw))).ask("hi")
    assert [source.split()[0] for source, _ in seen] == ["POST", "sent", *["frame"] * 4]
    assert ("frame", '{"event": "brand.new", "data": {}}') in seen


def test_a_finished_run_is_freed_without_the_garbage_collector(stand_in, lingxi):
    stand_in.script(A_TOOL, text("a"), files={"a": "a"})
    with leaving_nothing(stand_in):
        reference = weakref.ref(lingxi.ask("hi"))
        wait_for(lambda: reference() is None)
