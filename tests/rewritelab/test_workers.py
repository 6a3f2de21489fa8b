import os
import signal
import tempfile
import time

from rewritelab.emu.engine import find_engine
from rewritelab.emu.guest import Guest
from rewritelab.emu.session import Session
from rewritelab.isa.compiler import cached_program
from rewritelab.workers import Lost, run_isolated
from tests.support.manual import ADDER


def misbehave(job):
    match job:
        case "raise":
            raise ValueError("bad")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
    return job * 100_000


def test_a_job_that_fails_loses_only_itself():
    jobs = ["hang", "a", "raise", "die", "b"]
    assert dict(run_isolated(misbehave, jobs, processes=2, seconds=3)) == {
        0: Lost("it did not finish within 3 s"),
        1: "a" * 100_000,
        2: Lost("it raised ValueError('bad')"),
        3: Lost("its process died of signal 9"),
        4: "b" * 100_000,
    }


def test_kin_share_a_process_until_it_loses_a_job():
    def work(job):
        return os.getpid() if job[0] else misbehave("die")

    jobs = [(1, "a"), (1, "b"), (1, "a"), (1, None), (1, None), (1, "c"), (0, "c"), (1, "c")]
    found = list(run_isolated(work, jobs, processes=1, seconds=60, kind=lambda job: job[1]))
    assert [n for n, _ in found] == [0, 2, 1, 3, 4, 5, 6, 7]
    ids = [answer for _, answer in found]
    assert ids.pop(6) == Lost("its process died of signal 9")
    assert ids[0] == ids[1] == ids[2] and len(set(ids)) == 5


def test_a_forked_emulator_is_like_a_fresh_one(isa):
    def run(_):
        guest = Guest(cached_program([ADDER], isa), ("you",), trace=True)
        engine = find_engine("unicorn")
        with Session(engine, guest) as session:
            session.send(b"20\n22\n")
            return type(session._process).__name__, session.finish()

    [(_, (kind, seen))] = run_isolated(run, [None], processes=1, seconds=60)
    assert (kind, seen) == ("Forked", run(None)[1])
    assert b"42" in seen.stdout and b"exit_group" in seen.stderr


def test_a_job_that_is_stopped_cleans_up(tmp_path):
    def hang(path):
        try:
            time.sleep(600)
        finally:
            path.touch()

    list(run_isolated(hang, [tmp_path / "cleaned"], processes=1, seconds=1))
    assert (tmp_path / "cleaned").exists()


def test_a_job_that_crashes_leaves_no_files(tmp_path, monkeypatch):
    def crash(_):
        tempfile.mkdtemp()
        os._exit(9)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answers = dict(run_isolated(crash, [None], processes=1, seconds=60))
    assert (answers, [*tmp_path.iterdir()]) == ({0: Lost("its process exited with status 9")}, [])
